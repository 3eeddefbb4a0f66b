"""Where OpenShift keeps what concerns etcd."""

from __future__ import annotations

from ..kube.client import Client
from ..kube.errors import Failure
from ..kube.resources import CONFIG_MAP, SECRET, Obj, Ref, Resource

ETCD_NAMESPACE = "openshift-etcd"
OPERATOR_NAMESPACE = "openshift-etcd-operator"

NODE = Resource("v1", "Node", "nodes")
ETCD = Ref(Resource("operator.openshift.io/v1", "Etcd", "etcds"), "", "cluster")
INFRASTRUCTURE = Ref(Resource("config.openshift.io/v1", "Infrastructure", "infrastructures"), "", "cluster")
NETWORK = Ref(Resource("config.openshift.io/v1", "Network", "networks"), "", "cluster")
ENDPOINTS = Ref(CONFIG_MAP, ETCD_NAMESPACE, "etcd-endpoints")
CLUSTER_CONFIG = Ref(CONFIG_MAP, ETCD_NAMESPACE, "cluster-config-v1")
CLIENT_SECRET = Ref(SECRET, OPERATOR_NAMESPACE, "etcd-client")
CA_BUNDLE = Ref(CONFIG_MAP, OPERATOR_NAMESPACE, "etcd-ca-bundle")
OPERATORS_CONFIG_MAPS = (Ref(CONFIG_MAP, ETCD_NAMESPACE, "etcd-pod"), Ref(CONFIG_MAP, ETCD_NAMESPACE, "restore-etcd-pod"))


def find(client: Client, ref: Ref) -> Obj | None:
    """A fresh read; None if the object or its whole API is absent."""
    try:
        return client.get(ref, fresh=True)
    except Failure as failure:
        if failure.reason == "ApiMissing" or (failure.reason == "Forbidden" and not client.serves(ref.resource)):
            return None
        raise


def node_names(etcd: Obj) -> list[str]:
    return [entry["nodeName"] for entry in (etcd.get("status") or {}).get("nodeStatuses") or []]
