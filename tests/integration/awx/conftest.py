import pytest

from integration.awx.helpers import Project
from integration.site.helpers import SECRET_VALUE
from testbed.cluster import Cluster
from testbed.manifests import secret


@pytest.fixture(scope="package")
def cluster():
    """Not the shared one, whose controllers would be kept busy by hundreds of namespaces."""
    with Cluster(controllers=()) as started:
        yield started


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def home(api, namespace):
    """The namespace of the Secret regcred."""
    name = namespace("home")
    api.add(secret(name, "regcred", {"token": SECRET_VALUE}))
    return name


@pytest.fixture
def rule(home):
    def copy_to(namespaces, name="regcred"):
        destination = {"namespaces": namespaces, "name": name}
        return {
            "kind": "Secret",
            "source": {"namespace": home, "name": "regcred"},
            "destination": destination,
        }

    return copy_to
