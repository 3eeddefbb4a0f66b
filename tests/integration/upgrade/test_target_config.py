"""target_config meets the ConfigMaps that a release has rendered.

A write to a gated one would restart an etcd member.
"""

import pytest

from integration.upgrade.helpers import assert_nothing_to_do
from testbed.etcd_cluster import EtcdCluster
from testbed.paths import ROOT

pytestmark = pytest.mark.one_way
PLACEHOLDERS = (
    "${IMAGE} ${OPERATOR_IMAGE} ${VERBOSITY} ${LISTEN_ON_ALL_IPS} ${LOCALHOST_IP} ${ZONE} ${UNKNOWN}\n"
)


def test_renderings_stay_as_they_are_and_remain_ours(cluster, api, namespace, release, module):
    home = namespace()
    operator = {"api_version": "operator.openshift.io/v1", "kind": "Etcd", "name": home}
    spec = {"managementState": "Managed", "logLevel": "Debug", "forceRedeploymentReason": "drill"}
    api.add({"apiVersion": operator["api_version"], "kind": "Etcd", "metadata": {"name": home}, "spec": spec})
    with EtcdCluster() as etcd:
        task = {
            "namespace": home,
            "configmaps": [
                {"name": "etcd-pod", "template": (ROOT / "examples/templates/etcd-pod.yaml").read_text()},
                {"name": "member", "key": "flags", "template": PLACEHOLDERS, "gated": True},
                {"name": "member", "key": "windows", "template": "line\r\n", "gated": True},
                {"name": "notes", "key": "text", "template": PLACEHOLDERS, "gated": False},
            ],
            "image": "registry.example/etcd:3.5",
            "operator_image": "registry.example/operator:1",
            "env": {"ETCD_DATA_DIR": "/var/lib/etcd", "QUOTED": 'a "b"\né', "EMPTY": ""},
            "variables": {"ZONE": "east"},
            "version": "4.16.0",
            "etcd": etcd.options,
            "operator": operator,
        }
        assert release.module("target_config", task)["summary"]["created"] == 3
        with cluster.requests() as seen:
            result = module("target_config", task)
        assert_nothing_to_do(result, seen)
        assert result["summary"]["unchanged"] == 3

        # The release recorded no time of change, so there is nothing for the first change to wait for.
        task["configmaps"][1]["template"] += "--new-flag\n"
        result = module("target_config", task)
        assert [(change["action"], change["name"]) for change in result["changes"]] == [
            ("updated", "member")
        ], result
        assert result["quorum"]["safe"]

    removed = module("target_config", {**task, "state": "absent", "quorum_gate": "never"})
    assert (removed["failed"], removed["summary"]["deleted"]) == (False, 3), removed
