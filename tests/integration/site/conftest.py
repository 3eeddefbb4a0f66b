import socket

import pytest

from integration.site.helpers import SECRET_VALUE, Fleet, Site
from testbed import definitions
from testbed.cluster import Cluster
from testbed.manifests import secret


@pytest.fixture(scope="package")
def cluster():
    """Not the shared one, where other tests expect no CatalogSource API."""
    with Cluster(controllers=()) as started:
        definitions.install(
            started.api, "clusteroperators.config.openshift.io", "catalogsources.operators.coreos.com"
        )
        yield started


@pytest.fixture
def registry():
    """A port that accepts connections, which is all that is asked of a catalog that names only an address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture
def site(api, namespace, playbook, registry, tmp_path):
    """A file that declares all four roles, with its template beside it."""
    home, teams = namespace("home"), namespace.many(3, "team")
    api.add(secret(home, "regcred", {"token": SECRET_VALUE}))
    (tmp_path / "pod.yaml").write_text("image: ${IMAGE}\n")
    catalog = {"sourceType": "grpc", "address": f"127.0.0.1:{registry.getsockname()[1]}"}
    variables = {
        "resource_sync_rules": [
            {
                "kind": "Secret",
                "source": {"namespace": home, "name": "regcred"},
                "destination": {"namespaces": teams},
            }
        ],
        "catalog_registry_namespace": home,
        "catalog_registry_definition": {
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "CatalogSource",
            "metadata": {"name": "widgets"},
            "spec": catalog,
        },
        "target_config_namespace": home,
        "target_config_image": "etcd:1",
        "target_config_configmaps": [{"name": "pod", "src": "pod.yaml"}],
        "cluster_operator_status_name": home,
    }
    return Site(api, playbook, home, teams, variables)


@pytest.fixture
def fleet(cluster, site, tmp_path):
    return Fleet(cluster, site, tmp_path)
