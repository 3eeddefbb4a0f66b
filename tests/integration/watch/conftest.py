import contextlib

import pytest

from integration.site.conftest import fleet, registry, site  # noqa: F401
from integration.watch.helpers import Copies
from testbed import definitions
from testbed.cluster import Cluster
from testbed.watching import Watcher


@pytest.fixture(scope="package")
def cluster():
    """Not the shared one: these tests restart it, and add the CatalogSource API."""
    with Cluster(controllers=()) as started:
        definitions.install(
            started.api, "clusteroperators.config.openshift.io", "catalogsources.operators.coreos.com"
        )
        yield started


@pytest.fixture
def watch(cluster, tmp_path):
    """Starts the playbook. What it printed is shown if the test fails."""
    with contextlib.ExitStack() as stack:

        def start(variables, kubeconfig=None, **options):
            variables = {"reconcile_kube_base_dir": tmp_path, **variables}
            watcher = Watcher(kubeconfig or cluster.kubeconfig, variables, **options)
            stack.callback(lambda: print(watcher.output))
            return stack.enter_context(watcher)

        yield start


@pytest.fixture
def copies(api, namespace):
    return Copies(api, namespace)
