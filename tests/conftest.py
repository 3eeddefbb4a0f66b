"""The fixtures that all tests share.

Tests import the collection as `ansible_collections.reconcile.kube.plugins`, and any file under tests/ by its
path. A test run has an empty home folder, and none of your KUBECONFIG, K8S_AUTH_*, ANSIBLE_* or proxy
variables.
"""

import contextlib

import pytest

from testbed import environment, ways
from testbed.cluster import Cluster, start_all
from testbed.fault_proxy import FaultProxy
from testbed.namespaces import Namespaces
from testbed.playbooks import run_playbook

CONNECTION_OPTIONS = {"kubeconfig", "context", "host"}


def pytest_addoption(parser):
    choices = ", ".join([*ways.GROUPS, *ways.WAYS])
    parser.addoption(
        "--ways",
        default="direct",
        help=f"how the `module` fixture runs a module; a comma-separated list of {choices}",
    )


def pytest_configure():
    environment.isolate()


def pytest_generate_tests(metafunc):
    if "way" not in metafunc.fixturenames:
        return
    selected = [
        way for name in metafunc.config.getoption("ways").split(",") for way in ways.GROUPS.get(name, [name])
    ]
    if marker := metafunc.definition.get_closest_marker("one_way"):
        selected = list(marker.args) or selected[:1]
    if environment.RELEASE:
        selected = [
            "module"
        ]  # pytest itself has imported today's code, so the release needs a process of its own.
    metafunc.parametrize("way", selected)


@pytest.fixture(scope="session")
def cluster():
    """Shared by one pytest process. Override it to move `api`, `namespace`, `module` and `playbook`."""
    with Cluster() as started:
        yield started


@pytest.fixture
def api(cluster):
    return cluster.api


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster) as started:
        yield started


@pytest.fixture
def namespace(cluster):
    return Namespaces(cluster.api)


@pytest.fixture(scope="session")
def spare_clusters():
    """spare_clusters(2) gives two more shared API servers, with no controllers."""
    started = []

    def first(count):
        started.extend(start_all([Cluster(controllers=()) for _ in range(count - len(started))]))
        return started[:count]

    yield first
    for spare in started:
        spare.stop()


def _cluster_factory():
    """fresh_cluster(**options) starts a Cluster that ends with the test; module_cluster, with the file."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Cluster(**{"controllers": (), **options}))


fresh_cluster = pytest.fixture(_cluster_factory, name="fresh_cluster")
module_cluster = pytest.fixture(_cluster_factory, name="module_cluster", scope="module")


@pytest.fixture
def module(request, way):
    """module(name, args, check=False, diff=False, env=None) returns the result, with `changed` and `failed`.

    The test runs once for each way that --ways selects. By default those are the in-process runner inside
    pytest, and the module's file in a process of its own. `--ways=ansible` goes through ansible-playbook.
    """

    def run(name, args, *, connect=True, **options):
        if connect and not CONNECTION_OPTIONS & args.keys():
            args = {**args, "kubeconfig": request.getfixturevalue("cluster").kubeconfig}
        return ways.run_module(way, name, args, **options)

    return run


@pytest.fixture
def playbook(request, tmp_path):
    """playbook(content, vars=None, args=(), check=False, diff=False) runs ansible-playbook on `cluster`.

    `content` is a list of tasks or plays, a path or a playbook's name. The run has `rc`, `output`, `results`
    and `run["task name"]`.
    """

    def run(content, *, connect=True, env=None, directory=tmp_path, **options):
        connection = {"KUBECONFIG": request.getfixturevalue("cluster").kubeconfig} if connect else {}
        return run_playbook(content, directory=directory, env={**connection, **(env or {})}, **options)

    return run
