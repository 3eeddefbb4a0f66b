"""The objects in which OpenShift describes its etcd, and the addresses in them."""

from __future__ import annotations

import ipaddress

from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, SECRET, Obj, Ref, Resource

CLIENT_PORT = 2379
BOOTSTRAP_ANNOTATION = "alpha.installer.openshift.io/etcd-bootstrap"
ETCD_NAMESPACE = "openshift-etcd"
OPERATOR_NAMESPACE = "openshift-etcd-operator"

NODE = Resource("v1", "Node", "nodes")
ETCD = Ref(Resource("operator.openshift.io/v1", "Etcd", "etcds"), "", "cluster")
INFRASTRUCTURE = Ref(Resource("config.openshift.io/v1", "Infrastructure", "infrastructures"), "", "cluster")
CLUSTER_VERSION = Ref(Resource("config.openshift.io/v1", "ClusterVersion", "clusterversions"), "", "version")
NETWORK = Ref(Resource("config.openshift.io/v1", "Network", "networks"), "", "cluster")
ENDPOINTS = Ref(CONFIG_MAP, ETCD_NAMESPACE, "etcd-endpoints")
CLUSTER_CONFIG = Ref(CONFIG_MAP, ETCD_NAMESPACE, "cluster-config-v1")
CLIENT_SECRET = Ref(SECRET, OPERATOR_NAMESPACE, "etcd-client")
CA_BUNDLE = Ref(CONFIG_MAP, OPERATOR_NAMESPACE, "etcd-ca-bundle")
OPERATORS_CONFIG_MAPS = (
    Ref(CONFIG_MAP, ETCD_NAMESPACE, "etcd-pod"),
    Ref(CONFIG_MAP, ETCD_NAMESPACE, "restore-etcd-pod"),
)


def node_names(etcd: Obj) -> list[str]:
    return [entry["nodeName"] for entry in (etcd.get("status") or {}).get("nodeStatuses") or []]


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
    ranges = (network.get("status") or {}).get("serviceNetwork") or (network.get("spec") or {}).get(
        "serviceNetwork"
    )
    family = family_of(ranges[0].partition("/")[0]) if ranges else None
    if family is None:
        raise Failure(
            Reason.INVALID_SOURCE, "Network cluster has no valid serviceNetwork, so the IP family is unknown."
        )
    return family


def internal_addresses(node: Obj) -> list[str]:
    addresses = (node.get("status") or {}).get("addresses") or []
    return [
        entry["address"]
        for entry in addresses
        if entry["type"] == "InternalIP" and family_of(entry["address"])
    ]


def endpoint_urls(configmap: Obj, *, with_bootstrap: bool) -> list[str]:
    """The sorted client URLs of an etcd-endpoints ConfigMap."""
    metadata = configmap["metadata"]
    subject = f"ConfigMap {metadata['namespace']}/{metadata['name']}"
    addresses = list((configmap.get("data") or {}).values())
    if not addresses:
        raise Failure(Reason.NO_ENDPOINTS, f"{subject} lists no etcd member.")
    bootstrap = (metadata.get("annotations") or {}).get(BOOTSTRAP_ANNOTATION)
    if with_bootstrap and bootstrap:
        addresses.append(bootstrap)
    for address in addresses:
        if family_of(address) is None:
            raise Failure(
                Reason.INVALID_SOURCE, f"{subject} holds {address[:80]!r}, which is not an IP address."
            )
    return sorted(map(client_url, addresses))
