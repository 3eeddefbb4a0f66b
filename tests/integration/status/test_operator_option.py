import pytest

from integration.status.helpers import LONG_AGO, by_type, fault
from testbed import definitions
from testbed.manifests import configmap, rule

pytestmark = pytest.mark.one_way

SYNC = "ResourceSyncControllerDegraded"
# Kubernetes' standard Condition, as most operators declare it.
STRICT_CONDITIONS = {
    "type": "array",
    "items": {
        "type": "object",
        "required": ["type", "status", "reason", "message", "lastTransitionTime"],
        "properties": {
            **{key: {"type": "string"} for key in ("type", "status", "message", "lastTransitionTime")},
            "reason": {"type": "string", "minLength": 1},
        },
    },
}


class Operator:
    def __init__(self, api, manifest):
        self.api, self.path, self.uid = api, api.path(manifest), api.add(manifest)["metadata"]["uid"]
        self.option = {
            "api_version": manifest["apiVersion"],
            "kind": manifest["kind"],
            **manifest["metadata"],
        }

    @property
    def conditions(self):
        return by_type(self.api.get(self.path))

    @property
    def events(self):
        return self.api.list("/api/v1/events", fieldSelector=f"involvedObject.uid={self.uid}")

    def set_spec(self, **fields):
        self.api.patch(self.path, {"spec": fields})

    def set_conditions(self, *conditions):
        self.api.patch(f"{self.path}/status", {"status": {"conditions": conditions}})


@pytest.fixture
def etcd(api, namespace):
    definitions.install(api, "etcds.operator.openshift.io")
    manifest = {
        "apiVersion": "operator.openshift.io/v1",
        "kind": "Etcd",
        "spec": {"managementState": "Managed"},
    }
    return Operator(api, {**manifest, "metadata": {"name": f"{namespace.prefix}-etcd"}})


def custom_operator(api, namespace, kind, status_properties, subresources):
    schema = {"type": "object", "properties": {"status": {"type": "object", "properties": status_properties}}}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": subresources,
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"plural": f"{kind.lower()}s", "kind": kind}
    api.install_crd(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{names['plural']}.status.example.com"},
            "spec": {
                "group": "status.example.com",
                "scope": "Namespaced",
                "names": names,
                "versions": [version],
            },
        }
    )
    return Operator(
        api,
        {
            "apiVersion": "status.example.com/v1",
            "kind": kind,
            "metadata": {"namespace": namespace, "name": "one"},
        },
    )


@pytest.fixture
def home(api, namespace):
    name = namespace("home")
    api.add(configmap(name, "source", {"key": "value"}))
    return name


@pytest.fixture
def sync(module, home):
    def run(operator, source="source", check=False, **options):
        copy_rule = {"kind": "ConfigMap", "source": {"namespace": home, "name": source}}
        rules = [{**copy_rule, "destination": {"namespaces": [home], "name": "copy"}}]
        return module("resource_sync", {"rules": rules, "operator": operator, **options}, check=check)

    return run


@pytest.mark.core
def test_a_sync_publishes_its_condition_and_one_event(cluster, etcd, sync, home):
    theirs = fault("TheirDegraded", lastTransitionTime=LONG_AGO)
    etcd.set_conditions(theirs)
    with cluster.requests() as seen:
        assert sync(etcd.option, check=True)["changed"]
    assert seen.writes == []

    assert sync(etcd.option)["summary"] == {
        "created": 1,
        "updated": 0,
        "deleted": 0,
        "unchanged": 0,
        "skipped": 0,
        "failed": 0,
    }
    assert (etcd.conditions[SYNC]["status"], etcd.conditions["TheirDegraded"]) == ("False", theirs)
    with cluster.requests() as seen:
        assert not sync(etcd.option)["changed"]
    assert seen.writes == []
    assert [request.uri for request in seen.all if not request.resource] == ["/apis/operator.openshift.io/v1"]

    assert sync(etcd.option, source="absent")["failed"]
    assert (
        etcd.conditions[SYNC]["status"] == "True"
        and f"{home}/absent does not exist" in etcd.conditions[SYNC]["message"]
    )
    sync(etcd.option)
    assert etcd.conditions[SYNC]["status"] == "False"
    assert [(event["type"], event["message"]) for event in etcd.events] == [
        ("Normal", f"1 created: ConfigMap {home}/copy")
    ]


@pytest.mark.parametrize("bad", [{"source": "Not A Name"}, {"prune_limit": "many"}])
def test_bad_input_does_not_leave_a_healthy_condition(etcd, sync, bad):
    sync(etcd.option)
    assert sync(etcd.option, **bad)["reason"] == "InvalidInput"
    assert etcd.conditions[SYNC]["status"] == "True"


def test_a_misspelt_connection_option_sends_nothing_anywhere(cluster, etcd, sync):
    with cluster.requests() as seen:
        assert sync(etcd.option, contxt="another", prune_limit="many")["failed"]
    assert seen.all == []


@pytest.mark.parametrize("state", ["Unmanaged", "Removed"])
def test_nothing_is_written_unless_it_is_managed(cluster, module, etcd, sync, home, state):
    etcd.set_spec(managementState=state)
    target = {"namespace": home, "configmaps": [{"name": "pod", "template": "a: b"}], "operator": etcd.option}
    with cluster.requests() as seen:
        results = [sync(etcd.option), module("target_config", target)]
    assert seen.writes == []
    assert [(r["changed"], r["failed"], r["management_state"]) for r in results] == [
        (False, False, state)
    ] * 2


def test_target_config_takes_its_settings_from_the_operator(api, module, etcd, home):
    etcd.set_spec(logLevel="Debug", forceRedeploymentReason="rotate")
    target = {
        "namespace": home,
        "configmaps": [{"name": "pod", "template": "v: ${VERBOSITY}"}],
        "operator": etcd.option,
    }
    assert module("target_config", target)["changed"]
    data = api.get(f"/api/v1/namespaces/{home}/configmaps/pod")["data"]
    assert (data["pod.yaml"], data["forceRedeploymentReason"]) == ("v: debug", "rotate")
    assert etcd.conditions["TargetConfigControllerDegraded"]["status"] == "False" and len(etcd.events) == 1


@pytest.mark.parametrize(("kind", "subresources"), [("Strict", {"status": {}}), ("Flat", {})])
def test_any_kind_with_conditions_will_do(cluster, api, sync, home, kind, subresources):
    operator = custom_operator(api, home, kind, {"conditions": STRICT_CONDITIONS}, subresources)
    assert not sync({**operator.option, "kind": kind.lower()})["failed"]
    assert operator.conditions[SYNC]["status"] == "False"
    assert [event["metadata"]["namespace"] for event in operator.events] == [home]
    with cluster.requests() as seen:
        sync(operator.option)
    assert seen.writes == []
    assert "operator.namespace: is required" in sync({**operator.option, "namespace": None})["msg"]


def test_a_kind_that_drops_conditions_is_a_failure(api, sync, home):
    operator = custom_operator(api, home, "Mute", {"phase": {"type": "string"}}, {"status": {}})
    assert sync(operator.option)["reason"] == "ConditionsDropped"


def test_a_missing_operator_stops_the_sync(cluster, etcd, sync):
    with cluster.requests() as seen:
        results = [
            sync({**etcd.option, **wrong})
            for wrong in ({"name": "absent"}, {"kind": "Etcds"}, {"api_version": "no.such/v1"})
        ]
    assert [result["reason"] for result in results] == ["OperatorMissing"] * 3 and seen.writes == []
    assert "Did you mean Etcd?" in results[1]["msg"]


def test_a_failure_to_publish_is_told_with_the_work_that_was_done(cluster, etcd, sync, home):
    user = cluster.user(
        roles={home: [rule("get list create", "configmaps")]},
        cluster_rules=[rule("get", "etcds", "operator.openshift.io")],
    )
    result = sync(etcd.option, kubeconfig=user.kubeconfig)
    assert (result["changed"], result["failed"], result["summary"]["created"]) == (True, True, 1)
    assert "etcds/status" in result["msg"] and result["conditions"][0]["status"] == "True"
    assert any("No Event was recorded" in warning for warning in result["warnings"])


def test_the_status_is_the_union_with_the_operators_conditions(module, platform, etcd):
    def report(**options):
        return module("cluster_operator_status", {"name": platform.name, "operator": etcd.option, **options})

    etcd.set_conditions(
        *(fault(type_, lastTransitionTime=LONG_AGO) for type_ in ("SyncDegraded", "RetiredDegraded"))
    )
    given = {"conditions": [fault(), fault("GivenDegraded")], "degraded_inertia": "2m", "version": "1"}
    report(**given)
    assert platform["Degraded"]["reason"] == "Given_Error::Retired_Error::Sync_Error"
    assert not report(**given)["changed"]
    assert [event["reason"] for event in etcd.events] == ["OperatorStatusChanged"]
    report(ignore_conditions=["Retired*"], version="1")
    assert platform["Degraded"]["message"] == "SyncDegraded: it broke"

    etcd.set_spec(managementState="Unmanaged")
    report(version="2")
    assert {(c["status"], c["reason"]) for c in platform.status["conditions"]} == {("Unknown", "Unmanaged")}
    assert platform.status["versions"] == [{"name": "operator", "version": "1"}]


def test_a_missing_operator_is_reported_as_a_fault(api, module, platform, etcd):
    options = {"name": platform.name, "operator": etcd.option}
    module("cluster_operator_status", options)
    api.delete(etcd.path)
    assert module("cluster_operator_status", options)["reason"] == "OperatorMissing"
    assert platform.states == {
        "Degraded": "True",
        "Progressing": "Unknown",
        "Available": "Unknown",
        "Upgradeable": "Unknown",
    }


@pytest.mark.parametrize("source", ["source", "absent"])
def test_a_condition_that_another_controller_maintains_is_left_alone(api, etcd, sync, home, source):
    whole_list = custom_operator(api, home, "Shared", {"conditions": STRICT_CONDITIONS}, {"status": {}})
    for operator, reason in ((etcd, "Error"), (whole_list, "TheirOwn")):
        theirs = fault(SYNC, reason=reason, lastTransitionTime=LONG_AGO)
        operator.set_conditions(theirs)
        result = sync(operator.option, source=source)
        assert operator.conditions == {SYNC: theirs}
        assert f"The condition {SYNC} of " in str(result["warnings"]) and "maintains it" in str(
            result["warnings"]
        )


def test_our_condition_stays_ours_when_another_controller_writes_its_own(api, etcd, sync, home):
    for operator in (
        etcd,
        custom_operator(api, home, "Shared", {"conditions": STRICT_CONDITIONS}, {"status": {}}),
    ):
        sync(operator.option, source="absent")
        operator.set_conditions(
            operator.conditions[SYNC], fault("TheirDegraded", lastTransitionTime=LONG_AGO)
        )
        assert "warnings" not in sync(operator.option)
        assert (operator.conditions[SYNC]["status"], operator.conditions["TheirDegraded"]["status"]) == (
            "False",
            "True",
        )


def test_nothing_is_published_to_etcd_while_its_operator_runs(fresh_cluster, module):
    cluster = fresh_cluster()
    api, home = cluster.api, "openshift-etcd-operator"
    definitions.install(api, "etcds.operator.openshift.io")
    etcd = Operator(
        api,
        {
            "apiVersion": "operator.openshift.io/v1",
            "kind": "Etcd",
            "metadata": {"name": "cluster"},
            "spec": {},
        },
    )
    api.create("/api/v1/namespaces", {"metadata": {"name": home}})
    pod = {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [{"name": "x", "image": "x"}]}}
    spec = {"selector": {"matchLabels": {"app": "x"}}, "template": pod}
    api.create(
        f"/apis/apps/v1/namespaces/{home}/deployments", {"metadata": {"name": "etcd-operator"}, "spec": spec}
    )
    common = {"kubeconfig": cluster.kubeconfig, "operator": etcd.option}

    results = [
        module("resource_sync", {**common, "rules": []}),
        module(
            "target_config",
            {**common, "namespace": home, "configmaps": [{"name": "pod", "template": "a: b"}]},
        ),
    ]

    assert not api.get(etcd.path).get("status", {}).get("conditions")
    assert ["cluster-etcd-operator maintains it" in str(result["warnings"]) for result in results] == [
        True,
        True,
    ]
