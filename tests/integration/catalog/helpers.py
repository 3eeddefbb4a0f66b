"""Manifests and look-ups that the catalog tests share."""

import json
import re

from testbed.manifests import configmap
from testbed.paths import ROOT
from testbed.processes import wait_for

IMAGE = "registry.example/catalog:v1"
ROOTS = {
    "CatalogSource": "/apis/operators.coreos.com/v1alpha1/namespaces/{}/catalogsources",
    "ConfigMap": "/api/v1/namespaces/{}/configmaps",
    "Deployment": "/apis/apps/v1/namespaces/{}/deployments",
    "NetworkPolicy": "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies",
    "Role": "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/roles",
    "RoleBinding": "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/rolebindings",
    "Service": "/api/v1/namespaces/{}/services",
    "ServiceAccount": "/api/v1/namespaces/{}/serviceaccounts",
    "Pod": "/api/v1/namespaces/{}/pods",
}
IN_EVERY_NAMESPACE = {"ServiceAccount/default", "ConfigMap/kube-root-ca.crt"}
SHARED_OBJECTS = {
    "Deployment/cat",
    "Service/cat",
    "NetworkPolicy/cat-grpc-server",
    "NetworkPolicy/cat-unpack-bundles",
}
IMAGE_OBJECTS = {*SHARED_OBJECTS, "ServiceAccount/cat"}
CONFIGMAP_OBJECTS = {
    *SHARED_OBJECTS,
    "ServiceAccount/cat-configmap-server",
    "Role/cat-configmap-reader",
    "RoleBinding/cat-server-configmap-reader",
}
# How `Place.objects` names the ConfigMaps that hold the versions of the catalog cat.
VERSIONS = "ConfigMap/cat-VERSION"


def recorded():
    return json.loads((ROOT / "tests/recorded/catalog.json").read_text())


def source(name="cat", *, namespace=None, labels=None, annotations=None, **spec):
    """An image source, unless `spec` names a ConfigMap or an address."""
    kind = {"sourceType": "configmap"} if "configMap" in spec else {"sourceType": "grpc"}
    image = {} if spec.keys() & {"configMap", "address"} else {"image": IMAGE}
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "CatalogSource",
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": {**kind, **image, **spec},
    }


def content_data(*packages):
    csvs = [
        {
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "metadata": {"name": f"{package}.v1.0.0"},
            "spec": {"version": "1.0.0", "install": {"strategy": "deployment", "spec": {"deployments": []}}},
        }
        for package in packages
    ]
    channels = [
        {"packageName": package, "channels": [{"name": "stable", "currentCSV": f"{package}.v1.0.0"}]}
        for package in packages
    ]
    return {
        "customResourceDefinitions": "",
        "clusterServiceVersions": json.dumps(csvs),
        "packages": json.dumps(channels),
    }


def content(*packages, name="content", namespace=None, **more_data):
    return configmap(namespace, name, {**content_data(*(packages or ["widget"])), **more_data})


class Place:
    """One namespace, and the two modules aimed at it."""

    def __init__(self, api, name, module, **defaults):
        self.api, self.name, self._module, self._defaults = api, name, module, defaults

    def ensure(self, *definition, fails=False, check=False, diff=False, **options):
        args = {
            "namespace": self.name,
            **({"definition": definition} if definition else {}),
            **self._defaults,
            **options,
        }
        result = self._module("catalog_registry", args, check=check, diff=diff)
        assert result["failed"] == fails, result
        return result

    def info(self, *definition, **options):
        connection = {key: value for key, value in self._defaults.items() if key == "kubeconfig"}
        args = {
            "namespace": self.name,
            **({"definition": definition} if definition else {}),
            **connection,
            **options,
        }
        result = self._module("catalog_registry_info", args)
        assert not result["failed"], result
        return result

    def verdict(self, *definition, **options):
        """The one catalog's entry."""
        (entry,) = self.info(*definition, **options)["catalogs"]
        return entry

    def path(self, kind_and_name):
        kind, _, name = kind_and_name.partition("/")
        return ROOTS[kind].format(self.name) + (f"/{name}" if name else "")

    def __getitem__(self, kind_and_name):
        return self.api.get(self.path(kind_and_name))

    def add(self, manifest):
        return self.api.add({**manifest, "metadata": {**manifest["metadata"], "namespace": self.name}})

    def patch(self, kind_and_name, patch):
        return self.api.patch(self.path(kind_and_name), patch)

    def delete(self, kind_and_name):
        return self.api.delete(self.path(kind_and_name))

    def objects(self):
        lists = {kind: self.api.find(self.path(kind)) or {"items": []} for kind in ROOTS if kind != "Pod"}
        names = (
            f"{kind}/{one['metadata']['name']}" for kind, found in lists.items() for one in found["items"]
        )
        return {re.sub(r"-[0-9a-f]{20}-[0-9]+$", "-VERSION", name) for name in names} - IN_EVERY_NAMESPACE

    def read_by_pod(self, catalog="cat"):
        """The name of the ConfigMap that a ConfigMap source's server reads."""
        return self.template(catalog)["spec"]["containers"][0]["command"][2]

    def pods(self, catalog="cat"):
        return self.api.list(self.path("Pod"), labelSelector=f"olm.catalogSource={catalog}")

    def serving_pods(self, catalog="cat"):
        return [
            pod["metadata"]["name"]
            for pod in self.pods(catalog)
            if "deletionTimestamp" not in pod["metadata"]
            if ("Ready", "True")
            in [(one["type"], one["status"]) for one in pod["status"].get("conditions", ())]
        ]

    def template(self, catalog="cat"):
        return self[f"Deployment/{catalog}"]["spec"]["template"]

    def status(self, catalog="cat"):
        return self[f"CatalogSource/{catalog}"].get("status", {})

    def report_ready(self, catalog="cat", chosen=lambda pod: True):
        """Plays the kubelet for the catalog's one pod that is not ready yet."""
        (pod,) = wait_for(
            lambda: [
                pod for pod in self.pods(catalog) if pod["status"]["phase"] == "Pending" and chosen(pod)
            ],
            "a new pod",
        )
        status = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}],
        }
        return self.patch(f"Pod/{pod['metadata']['name']}/status", {"status": status})


def owned_by_catalog(place, manifest):
    stored = place["CatalogSource/cat"]
    owner = {
        "apiVersion": stored["apiVersion"],
        "kind": "CatalogSource",
        "name": "cat",
        "uid": stored["metadata"]["uid"],
    }
    return place.add({**manifest, "metadata": {**manifest["metadata"], "ownerReferences": [owner]}})


def run_as_olm_would(place, image=IMAGE, name="cat-olm", **labels):
    selector = {"olm.catalogSource": "cat", "olm.managed": "true"}
    if "Service/cat" not in place.objects():
        spec = {"selector": selector, "ports": [{"port": 50051}]}
        owned_by_catalog(
            place, {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "cat"}, "spec": spec}
        )
    spec = {"containers": [{"name": "registry-server", "image": image}]}
    owned_by_catalog(
        place,
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {**selector, **labels}},
            "spec": spec,
        },
    )
    place.report_ready()


def actions(result):
    return {f"{change['kind']}/{change['name']}": change["action"] for change in result["changes"]}


def failures(result):
    return {
        change["name"]: (change["reason"], change["message"])
        for change in result["changes"]
        if change["action"] == "failed"
    }


def conditions(result):
    return {entry["type"].removeprefix("CatalogRegistry"): entry["status"] for entry in result["conditions"]}
