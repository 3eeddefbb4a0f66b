"""The IP addresses in a cluster's objects, and how they are written in a URL."""

from __future__ import annotations

import ipaddress

from ..kube.errors import Failure
from ..kube.resources import Obj

CLIENT_PORT = 2379
BOOTSTRAP_ANNOTATION = "alpha.installer.openshift.io/etcd-bootstrap"


def family_of(address: str) -> str | None:
    """`ipv4` or `ipv6`; None for anything that is not a bare IP address."""
    try:
        return None if "%" in address else f"ipv{ipaddress.ip_address(address).version}"
    except ValueError:
        return None


def url_host(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def client_url(address: str) -> str:
    return f"https://{url_host(address)}:{CLIENT_PORT}"


def cluster_family(network: Obj) -> str:
    """The family of the first service network, which is the primary one on a dual-stack cluster."""
    ranges = (network.get("status") or {}).get("serviceNetwork") or (network.get("spec") or {}).get("serviceNetwork")
    family = family_of(ranges[0].partition("/")[0]) if ranges else None
    if family is None:
        raise Failure("InvalidSource", "Network cluster has no valid serviceNetwork, so the IP family is unknown.")
    return family


def internal_addresses(node: Obj) -> list[str]:
    addresses = (node.get("status") or {}).get("addresses") or []
    return [entry["address"] for entry in addresses if entry["type"] == "InternalIP" and family_of(entry["address"])]


def endpoint_urls(configmap: Obj, *, with_bootstrap: bool) -> list[str]:
    """The sorted client URLs of an etcd-endpoints ConfigMap."""
    metadata = configmap["metadata"]
    subject = f"ConfigMap {metadata['namespace']}/{metadata['name']}"
    addresses = list((configmap.get("data") or {}).values())
    if not addresses:
        raise Failure("NoEndpoints", f"{subject} lists no etcd member.")
    bootstrap = (metadata.get("annotations") or {}).get(BOOTSTRAP_ANNOTATION)
    if with_bootstrap and bootstrap:
        addresses.append(bootstrap)
    for address in addresses:
        if family_of(address) is None:
            raise Failure("InvalidSource", f"{subject} holds {address[:80]!r}, which is not an IP address.")
    return sorted(map(client_url, addresses))
