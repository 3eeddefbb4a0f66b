"""Each test lets a released version write to a cluster, and then runs today's code there.

It uses only what users can.
"""

import pytest

from integration.upgrade.helpers import Release
from testbed import definitions
from testbed.cluster import Cluster
from testbed.releases import RELEASES


@pytest.fixture(scope="package")
def cluster():
    """Not the shared one, where other tests expect no CatalogSource API."""
    with Cluster(controllers=()) as started:
        definitions.install(
            started.api,
            "catalogsources.operators.coreos.com",
            "clusteroperators.config.openshift.io",
            "etcds.operator.openshift.io",
        )
        yield started


@pytest.fixture(params=RELEASES)
def release(request, cluster):
    return Release(request.param, cluster.kubeconfig)
