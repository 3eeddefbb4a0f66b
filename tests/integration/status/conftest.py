import pytest

from integration.status.helpers import ClusterOperator
from testbed import definitions


@pytest.fixture
def platform(api, namespace):
    """A ClusterOperator that does not exist yet, under a name of the test's own."""
    definitions.install(api, "clusteroperators.config.openshift.io")
    return ClusterOperator(api, f"{namespace.prefix}-platform")
