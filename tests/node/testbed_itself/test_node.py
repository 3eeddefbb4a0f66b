"""The node does what other tests rely on. All pods start together, to save time."""

import json
import os
import subprocess
from types import SimpleNamespace

import pytest

from testbed import manifests
from testbed.namespaces import Namespaces
from testbed.node import registry, sandbox
from testbed.node.traffic import Traffic, list_packages
from testbed.processes import wait_for

PROBED = {"readinessProbe": {"grpc": {"port": 50051}, "periodSeconds": 1}}
CSV = {"kind": "ClusterServiceVersion", "metadata": {"name": "widget.v1"}, "spec": {}}
PACKAGE = {"packageName": "widget", "channels": [{"name": "stable", "currentCSV": "widget.v1"}]}


@pytest.fixture(scope="module")
def pods(cluster):
    home = Namespaces(cluster.api)()
    cluster.limit_memory(home)
    cluster.add_pull_secret(home, "login")
    content = {
        "customResourceDefinitions": "",
        "clusterServiceVersions": json.dumps([CSV]),
        "packages": json.dumps([PACKAGE]),
    }
    cluster.api.add(manifests.configmap(home, "content", content))
    reader = cluster.user({home: [manifests.rule("get", "configmaps")]}).name.split(":")[-1]
    binding = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{home}/rolebindings/{reader}"
    cluster.api.patch(
        binding, {"subjects": [{"kind": "ServiceAccount", "namespace": home, "name": "default"}]}
    )
    cluster.api.create(
        f"/api/v1/namespaces/{home}/services",
        {
            "metadata": {"name": "catalog"},
            "spec": {"selector": {"serves": "content"}, "ports": [{"port": 50051}]},
        },
    )
    server = {
        "image": "quay.io/operator-framework/configmap-operator-registry:latest",
        "command": ["configmap-server", "-c", "content", "-n", home],
    }
    paths = {"configmap": cluster.run_pod(home, "configmap", server | PROBED, {"serves": "content"})}
    for behaviour in ("crash", "out-of-memory"):
        image, _ = cluster.push_catalog(f"{home}:{behaviour}", behaviour=behaviour)
        paths[behaviour] = cluster.run_pod(home, behaviour, {"image": image}, restartPolicy="Never")
    _, digest = cluster.push_catalog(f"{home}:private", ["a", "b"])
    private = {"image": f"{registry.PRIVATE_HOST}/{home}:private", "imagePullPolicy": "Always", **PROBED}
    paths["private"] = cluster.run_pod(home, "private", private, imagePullSecrets=[{"name": "login"}])
    yield SimpleNamespace(home=home, paths=paths, digest=digest)
    cluster.api.delete(f"/api/v1/namespaces/{home}/pods")


def ending(api, path):
    def terminated():
        return next(
            (
                each["state"].get("terminated")
                for each in api.get(path)["status"].get("containerStatuses", [])
            ),
            None,
        )

    return wait_for(terminated, f"{path} to end")


def test_an_image_is_pulled_with_a_secret_and_serves_its_packages(cluster, api, pods):
    cluster.wait_until_ready(pods.paths["private"])
    status = api.get(pods.paths["private"])["status"]
    assert status["containerStatuses"][0]["imageID"].endswith(pods.digest)
    assert list_packages(f"{status['podIP']}:50051") == ["a", "b"]


def test_the_sandbox_has_no_way_out_and_cannot_change_the_hosts_kernel(cluster):
    routes = json.loads(subprocess.check_output(["ip", "-json", "route"]))
    assert {route["dst"] for route in routes} == {sandbox.POD_RANGE, sandbox.SERVICE_RANGE}
    assert all(os.statvfs(f"/proc/sys/{folder}").f_flag & os.ST_RDONLY for folder in ("vm", "kernel"))


def test_a_crash_leaves_a_log(api, pods):
    assert ending(api, pods.paths["crash"])["exitCode"] == 1
    assert "told to crash" in api.get(f"{pods.paths['crash']}/log")


def test_the_kernel_enforces_memory_limits(api, pods):
    assert ending(api, pods.paths["out-of-memory"])["reason"] == "OOMKilled"


def test_traffic_reaches_a_service_and_notices_when_its_pod_goes(cluster, api, pods):
    cluster.wait_until_ready(pods.paths["configmap"])
    with Traffic(cluster.service_address(pods.home, "catalog")) as traffic:
        wait_for(lambda: len(traffic.answers) > 3, "some answers")
        assert traffic.failures == []
        assert traffic.answers[-1] == ["widget"]
        api.delete(pods.paths["configmap"])
        wait_for(lambda: traffic.failures, "a failed call")
