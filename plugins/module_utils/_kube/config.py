"""Turns connection options into a `Connection`: one server, one identity, and any proxy."""

from __future__ import annotations

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from . import auth
from .auth import Credentials, CredentialSource
from .errors import InvalidInput
from .files import Files
from .kubeconfig import Context, load_context, paths_in, read_credential
from .operator_proxy import PRIMARY_VARIABLE
from .settings import (
    IDENTITY_OPTIONS,
    SERVER_OPTIONS,
    choose_proxy,
    given_settings,
    is_loopback,
    with_environment,
)
from .tls import client_context

SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"


@dataclass(frozen=True)
class Connection:
    server: str  # Without user information, so it is safe to print.
    tls: ssl.SSLContext | None
    server_name: str
    credentials: CredentialSource
    impersonation: tuple[tuple[str, str], ...]
    proxy: str = field(repr=False)
    proxy_headers: Mapping[str, str] = field(repr=False)
    timeout: float
    concurrency: int
    primary: str = ""  # Under the Ansible Operator, the custom resource that this run is for.
    # True if no option named a cluster, so that this is whichever one kubectl was last pointed at.
    from_current_context: bool = False


def task_connection(options: Mapping[str, Any], environ: Mapping[str, str], files: Files) -> Connection:
    """The task's cluster: from options, `K8S_AUTH_*`, a kubeconfig or the pod's account, in that order."""
    settings = with_environment(given_settings(options), environ)
    unnamed = settings.keys().isdisjoint(SERVER_OPTIONS)
    default, listed = _default_kubeconfig(environ), environ.get("KUBECONFIG", "")
    has_kubeconfig = listed or files.exists(os.path.expanduser(default))
    in_cluster = environ.get("KUBERNETES_SERVICE_HOST") and files.exists(f"{SERVICE_ACCOUNT_DIR}/token")
    if unnamed and not has_kubeconfig and in_cluster:
        host = environ["KUBERNETES_SERVICE_HOST"]
        address = (
            f"https://{f'[{host}]' if ':' in host else host}:{environ.get('KUBERNETES_SERVICE_PORT', '443')}"
        )
        settings = {"host": address, "ca_cert": f"{SERVICE_ACCOUNT_DIR}/ca.crt", **settings}
        account = auth.token_file("service account", f"{SERVICE_ACCOUNT_DIR}/token", files)
        return _build(settings, "", files, environ, environ, account)
    if not settings.get("kubeconfig") and ("context" in settings or "host" not in settings):
        if not has_kubeconfig:
            advice = "Name a cluster with this option, with host, or in KUBECONFIG."
            raise InvalidInput("kubeconfig", f"{default} does not exist. {advice}")
        # As for kubectl, KUBECONFIG may list files that do not exist.
        existing = [path for path in paths_in(listed) if files.exists(os.path.expanduser(path))]
        settings["kubeconfig"] = existing or listed or default
    return replace(_build(settings, "", files, environ, environ), from_current_context=unnamed)


def named_connection(
    prefix: str,
    entry: Mapping[str, Any],
    task_options: Mapping[str, Any],
    environ: Mapping[str, str],
    files: Files,
) -> Connection:
    """An entry of `clusters`. No variable applies to it, but its exec plugin sees the environment."""
    inherited = {name: task_options[name] for name in ("request_timeout", "concurrency")}
    settings = {**inherited, **given_settings(entry, prefix)}
    if settings.keys().isdisjoint(SERVER_OPTIONS):
        raise InvalidInput(prefix.rstrip("."), "needs kubeconfig, context or host.")
    if "context" in settings and "kubeconfig" not in settings:
        if not task_options.get("kubeconfig") and (
            environ.get("KUBECONFIG") or environ.get("K8S_AUTH_KUBECONFIG")
        ):
            raise InvalidInput(
                prefix + "context", "needs kubeconfig too: entries ignore the one that the environment names."
            )
        settings["kubeconfig"] = task_options.get("kubeconfig") or _default_kubeconfig(environ)
    return _build(settings, prefix, files, {}, environ)


def _default_kubeconfig(environ: Mapping[str, str]) -> str:
    return f"{environ.get('HOME') or '~'}/.kube/config"


def _build(
    settings: Mapping[str, Any],
    prefix: str,
    files: Files,
    ambient: Mapping[str, str],
    plugin_environ: Mapping[str, str],
    identity: CredentialSource | None = None,
) -> Connection:
    has_identity = not settings.keys().isdisjoint(IDENTITY_OPTIONS)
    context = None
    if "kubeconfig" in settings and not ("host" in settings and has_identity):
        context = load_context(
            prefix + "kubeconfig", settings["kubeconfig"], settings.get("context", ""), files
        )
    if context and "host" not in settings:
        url = _parse_url(context.cluster.field, context.cluster.text("server"), ("https", "http"))
    else:
        url = _parse_url(prefix + "host", settings["host"], ("https", "http"))

    # Options replace the kubeconfig's whole identity, because its certificate would outrank a given token.
    if has_identity:
        identity = _identity_from_options(settings, prefix, files)
    elif context and context.user.values:
        timeout, persist = settings["request_timeout"], settings.get("persist_config")
        identity = auth.from_kubeconfig(context, plugin_environ, timeout, persist)
    in_url = Credentials(_login_in(url))

    proxy = choose_proxy(url, settings, context.cluster.text("proxy-url") if context else "", ambient)
    if proxy:
        _parse_url(prefix + "proxy", proxy, ("http", "https", "socks5", "socks5h"))
    identity = identity or (lambda: in_url)
    if url.scheme == "http" and not (is_loopback(url) and (not proxy or is_loopback(urlsplit(proxy)))):
        option = prefix + "host" if "host" in settings or not context else context.cluster.field
        identity = _refusing_clear_text(option, identity)
    return Connection(
        server=f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}",
        tls=_tls(settings, prefix, context, files, ambient) if url.scheme == "https" else None,
        server_name=context.cluster.text("tls-server-name") if context else "",
        credentials=identity,
        impersonation=_impersonation(settings, prefix, context),
        proxy=proxy,
        proxy_headers=_proxy_headers(settings.get("proxy_headers", {}), proxy),
        timeout=settings["request_timeout"],
        concurrency=settings["concurrency"],
        primary=ambient.get(PRIMARY_VARIABLE, "") if url.username else "",
    )


def _refusing_clear_text(option: str, identity: CredentialSource) -> CredentialSource:
    def load() -> Credentials:
        credentials = identity()
        if credentials.authorization:
            cause = "is an http:// URL, so the token or password would cross the network in clear text."
            raise InvalidInput(option, f"{cause} Use https://, or a tunnel that listens on localhost.")
        return credentials

    return load


def _login_in(url: SplitResult) -> str:
    return auth.basic(unquote(url.username), unquote(url.password or "")) if url.username else ""


def _parse_url(option: str, text: str, schemes: tuple[str, ...]) -> SplitResult:
    text = text.strip()
    try:
        url = urlsplit(text if "://" in text else f"{schemes[0]}://{text}")
        # An unescaped / ? or # in a password would put the rest of the password in the path, which we print.
        well_formed = (
            text.isprintable() and " " not in text and "@" not in url.path + url.query + url.fragment
        )
        if url.scheme in schemes and url.hostname and url.port != 0 and well_formed:
            return url
    except ValueError:
        pass
    # The text is not quoted back, since a URL may hold a password.
    raise InvalidInput(
        option, f"is not a URL of the form {schemes[0]}://host:port (percent-encode any password in it)."
    )


def _identity_from_options(settings: Mapping[str, Any], prefix: str, files: Files) -> CredentialSource:
    for name, partner in (("username", "password"), ("password", "username"), ("client_key", "client_cert")):
        if name in settings and partner not in settings:
            raise InvalidInput(prefix + name, f"needs {partner} too.")
    authorization = ""
    if "api_key" in settings:
        authorization = auth.bearer(prefix + "api_key", settings["api_key"])
    elif "username" in settings:
        authorization = auth.basic(settings["username"], settings["password"])
    certificate, key = (read_pem(settings, name, prefix, files) for name in ("client_cert", "client_key"))
    if "client_cert" in settings and not certificate:
        raise InvalidInput(prefix + "client_cert", "is an empty file.")
    return lambda: Credentials(authorization, certificate, key)


def read_pem(settings: Mapping[str, Any], name: str, prefix: str, files: Files) -> str:
    path = os.path.expanduser(settings.get(name, ""))
    if files.is_content(path):
        raise InvalidInput(prefix + name, "must be the path of a PEM file, not its content.")
    if path and name.endswith("_key"):
        return read_credential(prefix + name, path, files)
    return files.read(prefix + name, path) if path else ""


def _tls(
    settings: Mapping[str, Any],
    prefix: str,
    context: Context | None,
    files: Files,
    ambient: Mapping[str, str],
) -> ssl.SSLContext:
    skip_verify = (
        context is not None and str(context.cluster.values.get("insecure-skip-tls-verify")).lower() == "true"
    )
    if not settings.get("validate_certs", "ca_cert" in settings or not skip_verify):
        return client_context("", "", verify=False)
    if "ca_cert" in settings:
        # An empty file must not come to mean "trust the system's store".
        return client_context(prefix + "ca_cert", read_pem(settings, "ca_cert", prefix, files) or "\n")
    if context and (authority := context.cluster.pem("certificate-authority")):
        return client_context(f"{context.cluster.field} certificate-authority", authority)
    bundle = ambient.get("SSL_CERT_FILE")
    return client_context("SSL_CERT_FILE", files.read("SSL_CERT_FILE", bundle) if bundle else "")


def _impersonation(
    settings: Mapping[str, Any], prefix: str, context: Context | None
) -> tuple[tuple[str, str], ...]:
    wanted = (
        context.user.values
        if context and "impersonate_user" not in settings
        else {"as": settings.get("impersonate_user")}
    )
    groups = settings.get("impersonate_groups") or wanted.get("as-groups") or []
    extras: Any = wanted.get("as-user-extra") or {}
    if not isinstance(extras, dict) or not all(
        isinstance(values, list) for values in (groups, *extras.values())
    ):
        raise InvalidInput(
            prefix + "kubeconfig", "as-groups must be a list, and as-user-extra a mapping of lists."
        )
    if groups and not wanted.get("as"):
        raise InvalidInput(prefix + "impersonate_groups", "needs impersonate_user too.")
    headers = [("Impersonate-User", wanted.get("as")), ("Impersonate-Uid", wanted.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in groups]
    headers += [
        (f"Impersonate-Extra-{quote(str(key), safe='')}", value) for key in extras for value in extras[key]
    ]
    if not all(str(value).isprintable() for _name, value in headers):
        raise InvalidInput(
            prefix + "impersonate_user",
            "a user or group name holds a line break or another control character.",
        )
    # HTTP headers are sent as Latin-1, and the server reads their bytes as UTF-8.
    return tuple((name, str(value).encode().decode("latin-1")) for name, value in headers if value)


def _proxy_headers(given: Mapping[str, str | None], proxy: str) -> dict[str, str]:
    login = _login_in(urlsplit(proxy))
    headers = {"Proxy-Authorization": login} if login else {}
    for option, header in (("proxy_basic_auth", "Proxy-Authorization"), ("basic_auth", "Authorization")):
        if pair := given.get(option):
            username, _colon, password = pair.partition(":")
            headers[header] = auth.basic(username, password)
    if agent := given.get("user_agent"):
        headers["User-Agent"] = " ".join(agent.split()).encode().decode("latin-1")
    return headers
