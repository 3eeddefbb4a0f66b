import pytest

from integration.target.helpers import OpenShift, Target
from testbed.cluster import Cluster
from testbed.etcd_cluster import EtcdCluster


@pytest.fixture(scope="session")
def cluster():
    """One of their own, because these tests add nodes and objects that change what other modules do."""
    with Cluster(controllers=()) as started:
        yield started


@pytest.fixture(scope="module")
def etcd():
    with EtcdCluster() as started:
        yield started


@pytest.fixture
def target(api, module, namespace):
    return Target(api, module, namespace())


@pytest.fixture
def openshift(api):
    objects = OpenShift(api)
    yield objects
    objects.remove()
