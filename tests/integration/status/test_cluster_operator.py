import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.status.helpers import CLUSTER_OPERATORS, LONG_AGO, by_type, fault
from testbed.api import ApiError
from testbed.fault_proxy import FaultProxy
from testbed.faults import first
from testbed.manifests import rule
from testbed.processes import free_port, wait_for

HEALTHY = {"Degraded": "False", "Progressing": "False", "Available": "True", "Upgradeable": "True"}


@pytest.fixture
def report(module, platform):
    def run(check=False, diff=False, **options):
        return module("cluster_operator_status", {"name": platform.name, **options}, check=check, diff=diff)

    return run


@pytest.mark.main_job
@pytest.mark.core
def test_a_report_is_published_once_whatever_its_order(cluster, platform, report):
    conditions = [
        fault(message="{{ 7*7 }}"),
        fault("BAvailable", "b is up"),
        fault("AAvailable", "a is up", status=True),
    ]
    options = {"version": "1.4.0", "related_objects": [{"resource": "namespaces", "name": "olm"}]}

    first = report(conditions=conditions, **options)
    assert first["changes"] == [{"action": "created", "kind": "ClusterOperator", "name": platform.name}]
    assert first["conditions"] == platform.status["conditions"]
    assert platform.states == {**HEALTHY, "Degraded": "True"}
    assert (platform["Degraded"]["reason"], platform["Degraded"]["message"]) == (
        "Sync_Error",
        "SyncDegraded: {{ 7*7 }}",
    )
    assert platform["Upgradeable"]["message"] == f"{platform.name} is upgradeable"
    assert platform.status["versions"] == [{"name": "operator", "version": "1.4.0"}]
    assert platform.status["relatedObjects"] == [{"group": "", "resource": "namespaces", "name": "olm"}]

    with cluster.requests() as seen:
        second = report(conditions=conditions[::-1], **options)
    assert (second["changed"], second["summary"]["unchanged"], len(seen.all), seen.writes) == (
        False,
        1,
        1,
        [],
    )


def test_check_mode_predicts_and_writes_nothing(cluster, report):
    for conditions, shown in (([], "OperatorAvailable"), ([fault()], "it broke")):
        with cluster.requests() as seen:
            predicted = report(conditions=conditions, check=True, diff=True)
        real = report(conditions=conditions)
        assert seen.writes == []
        assert (predicted["changed"], predicted["summary"], predicted["changes"]) == (
            True,
            real["summary"],
            real["changes"],
        )
        assert shown in predicted["diff"][0]["after"]


@pytest.mark.core
def test_drift_is_repaired_and_times_move_only_with_a_status(platform, report):
    options = {"version": "2", "related_objects": [{"resource": "namespaces", "name": "olm"}]}
    report(**options)
    wanted = platform.status
    custom, operand = fault("Custom", lastTransitionTime=LONG_AGO), {"name": "operand", "version": "7"}
    tampered = [
        {**condition, "reason": "Tampered", "lastTransitionTime": LONG_AGO}
        for condition in wanted["conditions"]
    ]
    tampered[0]["status"] = "True"
    platform.set_status(
        conditions=[custom, *tampered],
        versions=[{"name": "operator", "version": "0"}, operand],
        relatedObjects=[],
    )

    assert report(**options)["changes"][0]["changed_keys"] == [*HEALTHY, "relatedObjects", "versions"]
    assert (
        platform["Degraded"]["status"] == "False" and platform["Degraded"]["lastTransitionTime"] != LONG_AGO
    )
    assert platform.status["conditions"][2:] == [
        {**c, "lastTransitionTime": LONG_AGO} for c in wanted["conditions"][1:]
    ]
    assert (platform["Custom"], platform.status["versions"]) == (custom, [*wanted["versions"], operand])
    assert platform.status["relatedObjects"] == wanted["relatedObjects"]


@pytest.mark.one_way
def test_the_version_waits_for_available(platform, report):
    report(version="1")
    report(version="2", conditions=[fault("CatalogAvailable", status="False")])
    assert platform.status["versions"] == [{"name": "operator", "version": "1"}]
    report(version="2")
    assert platform.status["versions"] == [{"name": "operator", "version": "2"}]


@pytest.mark.one_way
def test_inertia_holds_across_runs(cluster, platform, report):
    first = report(conditions=[fault()], degraded_inertia="1h")
    assert (platform["Degraded"]["status"], platform["Degraded"]["reason"]) == ("False", "WithinInertia")
    assert first["degraded_after"] in first["warnings"][0]
    with cluster.requests() as seen:
        assert (
            report(conditions=[fault()], degraded_inertia="1h")["degraded_after"] == first["degraded_after"]
        )
    assert seen.writes == []

    wait_for(
        lambda: "degraded_after" not in report(conditions=[fault()], degraded_inertia="1s"),
        "the inertia to pass",
    )
    assert platform["Degraded"]["status"] == "True"
    report(degraded_inertia="1h")
    assert platform.states == HEALTHY


@pytest.mark.one_way
def test_someone_elses_is_a_conflict_until_it_is_adopted(cluster, api, platform, report):
    manifest = {"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "spec": {}}
    api.create(
        CLUSTER_OPERATORS, {**manifest, "metadata": {"name": platform.name, "labels": {"theirs": "kept"}}}
    )
    platform.set_status(conditions=[fault("Degraded", lastTransitionTime=LONG_AGO)])
    with cluster.requests() as seen:
        refused, skipped = report(), report(on_conflict="skip")
    assert refused["failed"] and refused["changes"][0]["reason"] == "Conflict"
    assert refused["conditions"][0]["status"] == "True"
    assert (skipped["failed"], skipped["summary"]["skipped"], seen.writes) == (False, 1, [])

    assert report(on_conflict="adopt")["summary"]["updated"] == 1
    assert platform.states == HEALTHY and api.get(platform.path)["metadata"]["labels"]["theirs"] == "kept"
    assert not report()["changed"]


@pytest.mark.one_way
def test_a_run_that_got_no_further_than_creating_is_finished_by_the_next(cluster, platform, report):
    creator = cluster.user(cluster_rules=[rule("get create", "clusteroperators", "config.openshift.io")])
    halfway = report(kubeconfig=creator.kubeconfig)
    assert halfway["failed"] and halfway["changed"] and "clusteroperators/status" in halfway["msg"]
    assert report()["changed"] and platform.states == HEALTHY


@pytest.mark.one_way("in-process")
def test_racing_runs_and_a_rival_writer_lose_nothing(cluster, api, platform, report):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: report(), range(6)))
    assert not any(result["failed"] for result in results)
    assert sum(result["summary"]["created"] for result in results) == 1

    done, added = threading.Event(), []

    def rival():
        while not done.wait(0.02) and len(added) < 300:
            current, name = api.get(platform.path), f"Rival{len(added)}"
            current["status"]["conditions"].append(fault(name, lastTransitionTime=LONG_AGO))
            current["status"]["versions"].append({"name": name, "version": "1"})
            try:
                api.replace(f"{platform.path}/status", current)
                added.append(name)
            except ApiError as error:
                assert error.status == 409

    def overtaken_and_landed():
        with cluster.requests() as seen, ThreadPoolExecutor(2) as pool:
            results = list(
                pool.map(lambda text: report(conditions=[fault(message=f"{text}{len(added)}")]), "ab")
            )
        return (
            added
            and any(request.status == 409 for request in seen.writes)
            and not any(r["failed"] for r in results)
        )

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(rival)
        try:
            wait_for(overtaken_and_landed, "a write that lost a race")
        finally:
            done.set()
        running.result()
    assert list(by_type(api.get(platform.path))) == [*HEALTHY, *added]
    assert [version["name"] for version in platform.status["versions"]] == ["operator", *added]


@pytest.mark.one_way
def test_a_thousand_failures_make_a_small_status(platform, report):
    report(conditions=[fault(f"Part{number}Degraded", "x" * 500) for number in range(1000)])
    assert len(json.dumps(platform.status)) < 6500
    assert platform["Degraded"]["message"].endswith("more lines")


@pytest.mark.one_way
def test_a_cluster_without_the_api(spare_clusters, report):
    (plain,) = spare_clusters(1)
    for kubeconfig in (plain.kubeconfig, plain.user().kubeconfig):
        with plain.requests() as seen:
            skipped = report(kubeconfig=kubeconfig, conditions=[fault()], degraded_inertia="1h")
            failed = report(kubeconfig=kubeconfig, if_api_missing="fail")
        assert (skipped["failed"], skipped["changed"], skipped["summary"]["skipped"], seen.writes) == (
            False,
            False,
            1,
            [],
        )
        assert (
            "no ClusterOperator API" in skipped["warnings"][0]
            and skipped["conditions"][0]["status"] == "True"
        )
        assert failed["failed"] and failed["changes"][0]["reason"] == "ApiMissing"


@pytest.mark.one_way
def test_a_refusal_or_a_lost_connection_is_not_taken_for_a_missing_api(cluster, report):
    assert report(kubeconfig=cluster.user().kubeconfig)["reason"] == "Forbidden"
    lost = report(host=f"https://127.0.0.1:{free_port()}", api_key="unused")
    assert (lost["failed"], lost["reason"], lost["conditions"][0]["status"]) == (True, "Unreachable", "True")


@pytest.mark.one_way
@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"name": "Not A Name"}, "name: 'Not A Name' is not a valid name"),
        ({"version": 1.10}, "version: must be text, not a number; put it in quotes."),
        ({"degraded_inertia": 120}, "degraded_inertia: missing unit"),
        ({"degraded_inertia": "-2m"}, "degraded_inertia: must not be negative"),
        ({"conditions": [fault(), {"type": "ADegraded"}]}, "conditions[1].status: is required"),
        ({"conditions": [fault(status="maybe")]}, "conditions[0].status: 'maybe' is not one of"),
        (
            {"conditions": [fault(mesage="x")]},
            "conditions[0].mesage: is not a field of a condition. Did you mean message?",
        ),
        (
            {"conditions": [fault(lastTransitionTime="noon")]},
            "conditions[0].lastTransitionTime: must be a time",
        ),
        ({"conditions": [[fault()]]}, "conditions[0]: must be a mapping"),
        (
            {"conditions": [fault("Syncdegraded")]},
            "the type 'Syncdegraded' would not count. End it in Degraded",
        ),
        (
            {"conditions": [fault("PinUpgradable")]},
            "the type 'PinUpgradable' would not count. End it in Upgradeable",
        ),
        ({"conditions": None}, "conditions: has no value"),
        ({"observed_at": "noon"}, "observed_at: must be a time"),
        (
            {"related_objects": [{"resource": "Namespace"}]},
            "related_objects[0].resource: 'Namespace' is not a valid name",
        ),
    ],
)
def test_bad_input_is_named_before_any_request(cluster, report, options, complaint):
    with cluster.requests() as seen:
        result = report(**options)
    assert result["failed"] and complaint in result["msg"] and seen.all == []


@pytest.mark.one_way
def test_a_condition_that_counts_for_nothing_is_pointed_out(report):
    assert "Left out: 'Ready'" in report(conditions=[fault("Ready")], check=True)["warnings"][0]


def test_catalogs_whose_options_were_refused_do_not_let_the_version_through(module, platform):
    refused = module("catalog_registry", {"mode": "unheard-of"})
    module(
        "cluster_operator_status",
        {"name": platform.name, "version": "2", "conditions": refused["conditions"]},
    )
    assert (platform.states["Degraded"], platform.states["Available"]) == ("True", "Unknown")


def test_absent_deletes_ours_once(cluster, api, platform, report):
    report()
    assert report(state="absent", check=True)["summary"]["deleted"] == 1 and api.find(platform.path)
    assert report(state="absent")["summary"]["deleted"] == 1 and api.find(platform.path) is None
    with cluster.requests() as seen:
        again = report(state="absent")
    assert (again["failed"], again["changed"], len(seen.all)) == (False, False, 1)
    assert "check the name" in again["warnings"][0]


@pytest.mark.one_way
def test_absent_never_deletes_someone_elses(api, platform, report):
    api.add(
        {
            "apiVersion": "config.openshift.io/v1",
            "kind": "ClusterOperator",
            "metadata": {"name": platform.name},
            "spec": {},
        }
    )
    results = [report(state="absent", on_conflict=choice) for choice in ("fail", "adopt", "skip")]
    assert [result["summary"]["failed"] for result in results] == [1, 1, 0]
    assert api.find(platform.path)


@pytest.mark.one_way
def test_it_is_available_while_the_catalogs_of_any_task_serve(platform, report):
    down, up = (fault("CatalogRegistryAvailable", status=status) for status in ("False", "True"))
    report(conditions=[down, up])
    assert platform.states["Available"] == "True"
    report(conditions=[down, fault("OtherAvailable", status="True")])
    assert platform.states["Available"] == "False"


@pytest.mark.one_way
def test_a_report_that_loses_a_race_to_a_later_one_is_dropped(cluster, platform, report):
    report(conditions=[fault(message="old")])
    with FaultProxy(cluster) as proxy:
        proxy.inject(
            first(lambda _: report(conditions=[fault(message="new")])),
            lambda request: request.is_write,
            times=1,
        )
        slow = report(kubeconfig=proxy.kubeconfig)
    assert platform["Degraded"]["message"] == "SyncDegraded: new"
    assert (slow["failed"], slow["changes"][0]["reason"]) == (False, "Superseded")


@pytest.mark.one_way
def test_a_clock_that_runs_ahead_does_not_block_other_runs(platform, report):
    report(conditions=[fault()], observed_at="2999-01-01T00:00:00Z")
    assert report()["changed"] and platform.states == HEALTHY
