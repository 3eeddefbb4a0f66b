"""Ways to etcd's members over the network."""

from __future__ import annotations

import ssl
from contextlib import closing
from functools import partial

from ..kube.client import Client
from ..kube.errors import Failure
from .addresses import CLIENT_PORT, client_url, endpoint_urls, internal_addresses
from .etcd_api import EtcdConnection
from .etcd_options import Endpoint, parse_endpoint
from .openshift import ENDPOINTS, ETCD_NAMESPACE, NODE
from .survey import Route

# Recent OpenShift serves only gRPC on the client port, and HTTP on this one.
SEPARATE_HTTP_PORT = 2381
_CONTROL_PLANE_ROLES = ("control-plane", "master", "arbiter")


def find_endpoints(client: Client, namespace: str, *, own_ca: bool) -> list[Endpoint]:
    """Those of etcd-endpoints in `namespace`, else the control-plane nodes if their etcd is the one that the task means.

    Outside openshift-etcd, only the task's own CA can show that, and never where the nodes run OpenShift's etcd.
    """
    if namespace == ETCD_NAMESPACE:
        urls = _openshift_urls(client) or _node_urls(client)
    elif listing := client.get(ENDPOINTS._replace(namespace=namespace), fresh=True):
        urls = endpoint_urls(listing, with_bootstrap=True)
    else:
        urls = _node_urls(client) if own_ca and not _openshift_urls(client) else []
    if not urls:
        raise Failure("NoEndpoints", f"Set etcd.endpoints or etcd.pods: there is no {ENDPOINTS._replace(namespace=namespace)}.")
    return [endpoint for endpoint in map(parse_endpoint, urls) if endpoint]


def direct_route(endpoint: Endpoint, tls: ssl.SSLContext | None, http_port: int | None) -> Route:
    def connect(port: int, deadline: float) -> closing[EtcdConnection]:
        return closing(EtcdConnection(endpoint.host, port, tls if endpoint.scheme == "https" else None, deadline))

    fallback = partial(connect, SEPARATE_HTTP_PORT) if http_port is None and endpoint.port == CLIENT_PORT else None
    dialled = endpoint._replace(port=http_port or endpoint.port)
    return Route(str(dialled), frozenset({str(endpoint)}), partial(connect, dialled.port), fallback)


def advertised_route(url: str, tls: ssl.SSLContext | None, http_port: int | None) -> Route | None:
    endpoint = parse_endpoint(url)
    return direct_route(endpoint, tls, http_port) if endpoint and (endpoint.scheme == "https") == bool(tls) else None


def _openshift_urls(client: Client) -> list[str]:
    try:
        listing = client.get(ENDPOINTS, fresh=True)
        return endpoint_urls(listing, with_bootstrap=True) if listing else []
    except Failure:
        return []  # The nodes lead to the same etcd.


def _node_urls(client: Client) -> list[str]:
    nodes = [node for role in _CONTROL_PLANE_ROLES for node in client.list(NODE, labels=f"node-role.kubernetes.io/{role}")]
    return sorted({client_url(address) for node in nodes for address in internal_addresses(node)})
