"""What the tests of target_config share."""

import copy
from pathlib import Path

from testbed import definitions, manifests

ETCD = "/apis/operator.openshift.io/v1/etcds/cluster"
OPERATOR = {"api_version": "operator.openshift.io/v1", "kind": "Etcd", "name": "cluster"}
RECORD = "reconcile-kube-restart"
PAIR = [
    {"name": "etcd-pod", "template": "image: ${IMAGE}\n"},
    {"name": "restore-etcd-pod", "template": "image: ${IMAGE}\n", "gated": False},
]


class Target:
    """Runs target_config in one namespace; by default on a gated and an ungated ConfigMap."""

    def __init__(self, api, module, namespace):
        self._api, self._module, self.namespace = api, module, namespace

    def __call__(self, check=False, diff=False, **options):
        arguments = {"namespace": self.namespace, "configmaps": PAIR, "image": "new", **options}
        return self._module("target_config", arguments, check=check, diff=diff)

    def path(self, name):
        return f"/api/v1/namespaces/{self.namespace}/configmaps/{name}"

    def stored(self, name):
        return self._api.find(self.path(name))

    def images(self):
        """The image in the gated and in the ungated ConfigMap; None for one that is missing."""
        found = [self.stored(entry["name"]) for entry in PAIR]
        return tuple(one and one["data"]["pod.yaml"].split()[1] for one in found)


def outcomes(result):
    return {change["name"]: change.get("reason", change["action"]) for change in result["changes"]}


def cluster_object(kind, spec=None, **status):
    group = "operator" if kind == "Etcd" else "config"
    spec = {"managementState": "Managed", **(spec or {})} if kind == "Etcd" else spec or {}
    return {
        "apiVersion": f"{group}.openshift.io/v1",
        "kind": kind,
        "metadata": {"name": "cluster"},
        "spec": spec,
        "status": status,
    }


class OpenShift:
    """Adds objects that have fixed names, and removes them again."""

    def __init__(self, api):
        self._api = api
        self._paths = []
        for name in ("etcds.operator", "infrastructures.config", "networks.config"):
            definitions.install(api, f"{name}.openshift.io")
        for name in ("openshift-etcd", "openshift-etcd-operator"):
            if not api.find(f"/api/v1/namespaces/{name}"):
                api.add(manifests.namespace(name))

    def add(self, *objects):
        for manifest in objects:
            self._api.add(manifest)
            self.also_remove(path := self._api.path(manifest))
            if manifest["kind"] in ("Etcd", "Infrastructure") and manifest["status"]:
                # The real CRD wants a node to be listed before it has a revision.
                first = copy.deepcopy(manifest["status"])
                for node in first.get("nodeStatuses", ()):
                    node.pop("currentRevision", None)
                for status in (first, manifest["status"]):
                    self._api.patch(f"{path}/status", {"status": status})

    def add_etcd_credentials(self, etcd):
        pair = {"tls.crt": Path(etcd.client.cert).read_text(), "tls.key": Path(etcd.client.key).read_text()}
        self.add(
            manifests.secret("openshift-etcd-operator", "etcd-client", pair),
            manifests.configmap(
                "openshift-etcd-operator", "etcd-ca-bundle", {"ca-bundle.crt": Path(etcd.ca.cert).read_text()}
            ),
        )

    def also_remove(self, *paths):
        self._paths += paths

    def remove(self):
        self._api.delete_all([path for path in set(self._paths) if self._api.find(path)])


def endpoints_configmap(namespace, etcd):
    return manifests.configmap(
        namespace, "etcd-endpoints", {member.name: member.address for member in etcd.members}
    )
