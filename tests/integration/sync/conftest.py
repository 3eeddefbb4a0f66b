import pytest

from integration.sync.world import World


@pytest.fixture(scope="session")
def cluster(spare_clusters):
    """One with no controllers, which would collect the tests' orphans, tokens and terminating namespaces."""
    return spare_clusters(1)[0]


@pytest.fixture
def world(cluster, namespace, module):
    return World(cluster, namespace, module)


@pytest.fixture
def operator_resource(api, namespace):
    """operator_resource(management_state) gives the `operator` option for a new resource, and its path."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    }
    spec = {
        "group": "sync.example",
        "scope": "Cluster",
        "names": {"plural": "syncers", "kind": "Syncer"},
        "versions": [version],
    }
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    api.install_crd({**crd, "metadata": {"name": "syncers.sync.example"}})

    def create(management_state):
        resource = {"apiVersion": "sync.example/v1", "kind": "Syncer", "metadata": {"name": namespace.prefix}}
        api.add({**resource, "spec": {"managementState": management_state}})
        return {"api_version": "sync.example/v1", "kind": "Syncer", "name": namespace.prefix}, api.path(
            resource
        )

    return create
