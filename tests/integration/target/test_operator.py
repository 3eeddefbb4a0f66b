import pytest

from integration.target.helpers import ETCD, OPERATOR, cluster_object

pytestmark = pytest.mark.one_way
LEVEL = [{"name": "pod", "template": "level: ${VERBOSITY}"}]


def degraded(api):
    (found,) = api.get(ETCD)["status"]["conditions"]
    assert found["type"] == "TargetConfigControllerDegraded"
    return found


def test_its_settings_are_the_defaults_and_one_event_tells_of_a_change(cluster, api, openshift, target):
    openshift.add(cluster_object("Etcd", {"logLevel": "Trace", "forceRedeploymentReason": "{{ 7*7 }}"}))

    target(operator=OPERATOR, configmaps=LEVEL)
    with cluster.requests() as seen:
        target(operator=OPERATOR, configmaps=LEVEL)

    assert target.stored("pod")["data"] == {
        "pod.yaml": "level: debug",
        "forceRedeploymentReason": "{{ 7*7 }}",
        "version": "",
    }
    assert degraded(api)["status"] == "False" and seen.writes == []
    events = api.list(
        "/api/v1/events", fieldSelector=f"involvedObject.uid={api.get(ETCD)['metadata']['uid']}"
    )
    assert [f"{target.namespace}/pod" in event["message"] for event in events] == [True]

    target(operator=OPERATOR, configmaps=LEVEL, log_level="Normal", force_redeployment_reason="")
    assert target.stored("pod")["data"] == {
        "pod.yaml": "level: info",
        "forceRedeploymentReason": "",
        "version": "",
    }


@pytest.mark.parametrize("state", ["Unmanaged", "Removed"])
def test_nothing_is_written_unless_it_is_managed(cluster, openshift, target, state):
    openshift.add(cluster_object("Etcd", {"managementState": state}))

    with cluster.requests() as seen:
        result = target(operator=OPERATOR)

    assert (result["failed"], result["changed"], seen.writes) == (False, False, [])


def test_a_closed_gate_and_a_bad_template_show_on_it_until_they_are_fixed(api, openshift, target, etcd):
    openshift.add(cluster_object("Etcd"))
    options = {"operator": OPERATOR, "etcd": {**etcd.options, "timeout": 60}}

    with etcd.stopped(2):
        target(**options)
    assert (degraded(api)["status"], degraded(api)["reason"]) == ("True", "SynchronizationError")
    assert "m2 (connection refused)" in degraded(api)["message"]

    target(**options, configmaps=[{"name": "pod", "template": "a: [1"}])
    assert "not valid YAML" in degraded(api)["message"]

    target(**options, ip_family="ipv5")
    assert "ip_family" in degraded(api)["message"]

    target(**options)
    assert degraded(api)["status"] == "False"
