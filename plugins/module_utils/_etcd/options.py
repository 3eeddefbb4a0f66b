"""The `etcd` option, which says how to reach the members."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from .._engine.names import check_namespace
from .._engine.selectors import parse_selector
from .._kube.errors import InvalidInput
from .._kube.resources import Obj
from .openshift import CLIENT_PORT, url_host

DEFAULT_TIMEOUT = 5.0
MAX_TIMEOUT = 600
DEFAULT_SETTLE = 60.0
MAX_SETTLE = 3600
MAX_ENDPOINTS = 64

ETCD_OPTION = {
    "type": "dict",
    "options": {
        "endpoints": {"type": "list", "elements": "str"},
        "pods": {
            "type": "dict",
            "options": {"namespace": {"type": "str"}, "label_selector": {"type": "str"}},
        },
        "ca_cert": {"type": "path"},
        "client_cert": {"type": "path"},
        "client_key": {"type": "path", "no_log": False},
        "http_port": {"type": "int"},
        "timeout": {"type": "float", "default": DEFAULT_TIMEOUT},
        "settle": {"type": "float", "default": DEFAULT_SETTLE},
    },
    "mutually_exclusive": [("endpoints", "pods")],
}


class Endpoint(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.scheme}://{url_host(self.host)}:{self.port}"


class Pods(NamedTuple):
    """Each is empty if it was left out."""

    namespace: str
    label_selector: str


@dataclass(frozen=True)
class EtcdOptions:
    endpoints: tuple[Endpoint, ...] = ()
    pods: Pods | None = None
    pem_paths: dict[str, str] = field(default_factory=dict, repr=False)  # By the option's name.
    http_port: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    settle: float = DEFAULT_SETTLE


def etcd_options(given: Obj | None) -> EtcdOptions:
    if given is None:
        return EtcdOptions()
    if not 0 < given["timeout"] <= MAX_TIMEOUT:
        raise InvalidInput("etcd.timeout", f"must be more than 0 and at most {MAX_TIMEOUT} seconds.")
    if not 0 <= given["settle"] <= MAX_SETTLE:
        raise InvalidInput("etcd.settle", f"must be between 0 and {MAX_SETTLE} seconds.")
    if given["http_port"] is not None and not 0 < given["http_port"] < 65536:
        raise InvalidInput("etcd.http_port", "must be between 1 and 65535.")
    if given["client_key"] and not given["client_cert"]:
        raise InvalidInput("etcd.client_key", "needs client_cert too.")
    return EtcdOptions(
        endpoints=() if given["endpoints"] is None else _endpoints(given["endpoints"]),
        pods=None if given["pods"] is None else _pods(given["pods"]),
        pem_paths={name: given[name] for name in ("ca_cert", "client_cert", "client_key") if given[name]},
        http_port=given["http_port"],
        timeout=given["timeout"],
        settle=given["settle"],
    )


def parse_endpoint(text: str) -> Endpoint | None:
    """None for anything but [scheme://]host[:port]."""
    text = text.strip()
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        extras = (
            url.username
            or url.path.strip("/")
            or url.query
            or url.port == 0
            or " " in text
            or not text.isprintable()
        )
        if url.scheme in ("https", "http") and url.hostname and not extras:
            return Endpoint(url.scheme, url.hostname, url.port or CLIENT_PORT)
    except ValueError:
        pass
    return None


def _endpoints(texts: list[str]) -> tuple[Endpoint, ...]:
    if not 0 < len(texts) <= MAX_ENDPOINTS:
        raise InvalidInput(
            "etcd.endpoints", f"must hold 1 to {MAX_ENDPOINTS} URLs; leave it out to have them found."
        )
    endpoints = []
    for index, text in enumerate(texts):
        endpoint = parse_endpoint(text)
        if endpoint is None:
            raise InvalidInput(f"etcd.endpoints[{index}]", "is not a URL of the form https://host:port.")
        endpoints.append(endpoint)
    return tuple(endpoints)


def _pods(given: Obj) -> Pods:
    namespace, selector = given["namespace"], given["label_selector"]
    return Pods(
        "" if namespace is None else check_namespace("etcd.pods.namespace", namespace),
        "" if selector is None else parse_selector("etcd.pods.label_selector", selector).text,
    )
