from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from integration.operator.project import CLUSTER_OPERATOR, condition
from testbed import manifests
from testbed.etcd_cluster import EtcdCluster
from testbed.node.cluster import BUSYBOX
from testbed.processes import wait_for

JINJA = "{{ 7*7 }}"


def test_text_arrives_unchanged_and_gated_configmaps_outlive_the_resource(api, namespace, operator):
    home = namespace()
    root = f"/api/v1/namespaces/{home}/configmaps"
    entries = [
        {"name": "gated", "key": "ca-bundle.crt", "template": JINJA + " ${LOG_LEVEL}\n${COMPUTED_ENV_VARS}"},
        {"name": "site", "key": "site.json", "template": '{"a":  1}', "gated": False},
        {"name": "dropped", "template": "a: 1", "gated": False},
        {"name": "dropped-gated", "template": "a: 1"},
    ]
    values = {
        "variables": {"LOG_LEVEL": "{% raw"},
        "env": {JINJA: JINJA},
        "version": "4.10",
        "force_redeployment_reason": JINJA,
    }
    path = operator.add("TargetConfig", namespace.prefix, namespace=home, configmaps=entries, **values)
    assert operator.status(path)["objects"] == 4

    data = api.get(f"{root}/gated")["data"]
    assert data["ca-bundle.crt"].split() == f'{JINJA} {{% raw - name: "{JINJA}" value: "{JINJA}"'.split()
    assert (data["version"], data["forceRedeploymentReason"]) == ("4.10", JINJA)
    assert api.get(f"{root}/site")["data"]["site.json"] == '{"a":  1}'

    operator.wait_until_idle()
    api.patch(f"{root}/gated", {"data": {"version": "edited"}})
    operator.wait(lambda: api.get(f"{root}/gated")["data"] == data, "the edit to be undone")

    def ours():
        return {obj["metadata"]["name"]: obj for obj in api.list(root, labelSelector="reconcile.kube/module")}

    api.patch(path, {"spec": {"configmaps": entries[:2]}})
    assert operator.status(path)["ungated"] == ["site"]
    assert set(ours()) == {"gated", "site", "dropped-gated"}
    api.delete(path, propagationPolicy="Foreground")
    operator.wait(lambda: not api.find(path), "the resource to go")
    assert {name: obj["metadata"].get("ownerReferences") for name, obj in ours().items()} == {
        "gated": None,
        "dropped-gated": None,
    }


@pytest.fixture
def lone_etcd(cluster, api, namespace):
    """One member on the node's loopback, and a pod on the host's network whose port-forward leads to it."""
    home, keeper = namespace("etcd"), "openshift-etcd-operator"
    with EtcdCluster(["m0"], addresses=["127.0.0.1"]) as etcd:
        pair = {"tls.crt": Path(etcd.client.cert).read_text(), "tls.key": Path(etcd.client.key).read_text()}
        api.add(manifests.namespace(keeper))
        api.add(manifests.secret(keeper, "etcd-client", pair))
        api.add(
            manifests.configmap(keeper, "etcd-ca-bundle", {"ca-bundle.crt": Path(etcd.ca.cert).read_text()})
        )
        container = {"image": BUSYBOX, "command": ["sleep", "3600"]}
        cluster.wait_until_ready(
            cluster.run_pod(home, "etcd-m0", container, {"app": "etcd"}, hostNetwork=True)
        )
        yield home
    api.delete(f"/api/v1/namespaces/{keeper}")
    wait_for(lambda: not api.find(f"/api/v1/namespaces/{keeper}"), f"{keeper} to go")


def test_a_closed_gate_degrades_the_cluster_operator_after_two_minutes(api, namespace, lone_etcd, operator):
    etcd = {"pods": {"namespace": lone_etcd}, "timeout": 60}
    entries = [{"name": "etcd-pod", "template": "a: 1"}]
    path = operator.add(
        "TargetConfig", namespace.prefix, period="1s", namespace=lone_etcd, configmaps=entries, etcd=etcd
    )
    assert (
        "1 of 1 etcd voters are healthy" in operator.status(path, "QuorumUnsafe")["conditions"][0]["message"]
    )
    assert api.find(f"/api/v1/namespaces/{lone_etcd}/configmaps/etcd-pod") is None

    def degraded():
        return condition(api.find(CLUSTER_OPERATOR), "Degraded")

    def backdate(seconds):
        """Moves the inertia's clock, in place of waiting."""
        since = (datetime.now(UTC) - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")
        spells = {key: {"since": since, "ended": None} for key in ("degraded", "notHealthy")}
        api.patch(f"{CLUSTER_OPERATOR}/status", {"status": {"extension": {"reconcile.kube/inertia": spells}}})
        return datetime.fromisoformat(since)

    operator.wait(lambda: namespace.prefix in degraded().get("message", ""), "the fault to be noted")
    assert (degraded()["status"], degraded()["reason"]) == ("False", "WithinInertia")
    due = backdate(112) + timedelta(minutes=2)
    operator.wait(lambda: degraded()["status"] == "True", "Degraded")
    assert datetime.fromisoformat(degraded()["lastTransitionTime"]) >= due
    related = {"group": "reconcile.kube", "resource": "targetconfigs", "name": namespace.prefix}
    assert api.get(CLUSTER_OPERATOR)["status"]["relatedObjects"] == [related]

    operator.delete(path)
    assert degraded()["status"] == "False"
    assert "ownerReferences" not in api.get(CLUSTER_OPERATOR)["metadata"]
