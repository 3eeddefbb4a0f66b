import contextlib

import pytest

# An imported fixture starts anew for this package, so these tests may restart their cluster.
from integration.site.conftest import cluster, fleet, registry, site  # noqa: F401
from integration.watch.helpers import Copies
from testbed.watching import Watcher


@pytest.fixture
def watch(cluster, tmp_path):  # noqa: F811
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
