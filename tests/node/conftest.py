"""Tests in this folder get a cluster that runs pods."""

import pytest

from testbed.node import sandbox
from testbed.node.cluster import NodeCluster


@pytest.fixture(scope="session")
def cluster():
    if not sandbox.inside():
        pytest.skip(sandbox.obstacle() or "a node needs a sandbox: run `make test-node`")
    with NodeCluster() as started:
        yield started


@pytest.fixture
def namespace(namespace, api):
    """Also ends the test's pods, whose probes and restarts would slow the tests after it."""
    yield namespace
    for item in api.list("/api/v1/namespaces"):
        name = item["metadata"]["name"]
        if name.startswith(f"{namespace.prefix}-"):
            api.delete(f"/apis/apps/v1/namespaces/{name}/deployments")
            api.delete(f"/apis/apps/v1/namespaces/{name}/replicasets")
            api.delete(f"/api/v1/namespaces/{name}/pods", gracePeriodSeconds=1)
