"""The connection options, and how environment variables fill them in without mixing up two servers."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from typing import Any
from urllib.parse import SplitResult

from .errors import InvalidInput
from .kubeconfig import paths_in

CONNECTION_OPTIONS: dict[str, dict[str, Any]] = {
    # Never echoed. It is not no_log, which would mask each word in it, such as "default", in all output.
    "kubeconfig": {"type": "raw"},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"], "no_log": False},
    "proxy": {"type": "str"},
    "no_proxy": {"type": "str"},
    "proxy_headers": {
        "type": "dict",
        "options": {
            "proxy_basic_auth": {"type": "str", "no_log": True},
            "basic_auth": {"type": "str", "no_log": True},
            "user_agent": {"type": "str"},
        },
    },
    "persist_config": {"type": "bool"},
    "impersonate_user": {"type": "str"},
    "impersonate_groups": {"type": "list", "elements": "str"},
    "request_timeout": {"type": "float", "default": 30},
    "concurrency": {"type": "int", "default": 16},
}

SERVER_OPTIONS = ("kubeconfig", "context", "host")
_IDENTITIES = (("api_key",), ("username", "password"), ("client_cert", "client_key"))
_TLS_OPTIONS = ("validate_certs", "ca_cert")
IDENTITY_OPTIONS = tuple(name for identity in _IDENTITIES for name in identity)
MAX_CONCURRENCY = 256


def given_settings(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The connection options that have a value."""
    for name in SERVER_OPTIONS:
        if options.get(name) in ("", [], {}):
            raise InvalidInput(
                prefix + name, "is empty. Give it a value, or leave it out to use the default cluster."
            )
    given = {name: options[name] for name in CONNECTION_OPTIONS if options.get(name) not in (None, "", [])}
    if not 0 < given.get("request_timeout", 1) <= 3600:
        raise InvalidInput(prefix + "request_timeout", "must be above 0 and at most 3600 seconds.")
    if not 1 <= given.get("concurrency", 1) <= MAX_CONCURRENCY:
        raise InvalidInput(prefix + "concurrency", f"must be from 1 to {MAX_CONCURRENCY}.")
    return given


def with_environment(given: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, Any]:
    return merge_settings(given, _from_variables(environ))


def merge_settings(given: Mapping[str, Any], ambient: Mapping[str, Any]) -> dict[str, Any]:
    """Fills in `given` from `ambient`, except for what belongs to another server, identity or proxy."""
    unwanted: list[str] = []
    if any(name in given for name in IDENTITY_OPTIONS):
        unwanted += [
            name for identity in _IDENTITIES if given.keys().isdisjoint(identity) for name in identity
        ]
    if "kubeconfig" in given or "context" in given:
        unwanted += ["host", *IDENTITY_OPTIONS, *_TLS_OPTIONS]
        if (
            "kubeconfig" in given
            and "kubeconfig" in ambient
            and paths_in(ambient["kubeconfig"]) != paths_in(given["kubeconfig"])
        ):
            unwanted.append("context")
    elif "host" in given:
        unwanted += SERVER_OPTIONS
        names_a_server = not ambient.keys().isdisjoint(SERVER_OPTIONS)
        if names_a_server and ambient.get("host", "").rstrip("/") != given["host"].rstrip("/"):
            unwanted += [*IDENTITY_OPTIONS, *_TLS_OPTIONS]
    if "proxy" in given and ambient.get("proxy", given["proxy"]) != given["proxy"]:
        unwanted.append("proxy_headers")
    inherited = {name: value for name, value in ambient.items() if name not in unwanted}
    layers = (inherited.get("proxy_headers", {}), given.get("proxy_headers", {}))
    return {
        **inherited,
        **given,
        "proxy_headers": {name: value for layer in layers for name, value in layer.items() if value},
    }


def _from_variables(environ: Mapping[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, spec in CONNECTION_OPTIONS.items():
        variables = [f"K8S_AUTH_{spelling.upper()}" for spelling in (name, *spec.get("aliases", ()))]
        value = next((environ[variable] for variable in variables if environ.get(variable)), None)
        if "options" in spec:
            nested = {key: environ.get(f"{variables[0]}_{key.upper()}") for key in spec["options"]}
            found[name] = {key: text for key, text in nested.items() if text}
        elif value is None or "default" in spec:
            continue
        elif spec["type"] == "bool":
            found[name] = value.strip().lower() not in ("0", "false", "no")
        elif spec["type"] == "list":
            found[name] = [item.strip() for item in value.split(",") if item.strip()]
        else:
            found[name] = value
    return found


def choose_proxy(
    server: SplitResult, settings: Mapping[str, Any], kubeconfig_proxy: str, environ: Mapping[str, str]
) -> str:
    def variable(name: str) -> str:
        return environ.get(name.upper()) or environ.get(name) or ""

    if kubeconfig_proxy and "proxy" not in settings:
        proxy, exceptions = kubeconfig_proxy, settings.get("no_proxy", "")
    else:
        proxy, exceptions = settings.get("proxy", ""), settings.get("no_proxy") or variable("no_proxy")
    if not proxy:
        # As for kubectl, the machine's proxy is never used for loopback, where the Ansible Operator listens.
        proxy = variable(f"{server.scheme}_proxy")
        exceptions += ",localhost,127.0.0.0/8,::1"
    if not proxy or any(_covers(entry, server) for entry in exceptions.lower().replace(",", " ").split()):
        return ""
    proxy = proxy.strip()
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, server: SplitResult) -> bool:
    """Whether an entry of `no_proxy` matches the server."""
    host = server.hostname or ""
    entry = entry.removesuffix(f":{server.port or (443 if server.scheme == 'https' else 80)}")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        domain = entry.lstrip("*").lstrip(".")
        return entry == "*" or host == domain or host.endswith(f".{domain}")


def is_loopback(url: SplitResult) -> bool:
    return url.hostname == "localhost" or _covers("127.0.0.0/8", url) or _covers("::1/128", url)
