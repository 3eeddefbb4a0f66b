import pytest

from integration.target.helpers import OpenShift, Target
from testbed.etcd_cluster import EtcdCluster


@pytest.fixture(scope="session")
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
