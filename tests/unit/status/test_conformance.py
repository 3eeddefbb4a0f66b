"""Each recorded upstream case gives upstream's status, apart from the differences that are named here."""

import json
from datetime import timedelta

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.ownership import owner_labels
from ansible_collections.reconcile.kube.plugins.module_utils._engine.times import parse_time
from ansible_collections.reconcile.kube.plugins.module_utils._status.plan import plan_claim, plan_status
from ansible_collections.reconcile.kube.plugins.module_utils._status.spec import (
    DEFAULT_VERSION,
    Spec,
    input_condition,
)

from testbed.paths import ROOT

RECORDED = json.loads((ROOT / "tests/recorded/status.json").read_text())
NOW = parse_time(RECORDED["now"])
FIFTH = "EvaluationConditionsDetected"
REPORTER = {case["name"]: case for case in RECORDED["reporter_cases"]}


def held_back(until, cause):
    message = f"Counts as degraded if it lasts beyond 2024-06-01T{until}Z:\n{cause}"
    return {"Degraded": {"reason": "WithinInertia", "message": message}}


# The case, why we differ, and the fields that differ.
DIFFERENCES = {
    "healthy-messages-keep-input-order": (
        "the order of the inputs must not cause a write",
        {"Available": {"message": "AAvailable: a up\nZAvailable: z up"}},
    ),
    "degraded-too-young": (
        "a waiting fault is not AsExpected",
        held_back("12:01:00", "ADegraded: just broke"),
    ),
    "inertia-rules-first-match-holds": (
        "a waiting fault is not AsExpected",
        held_back("12:01:00", "EtcdMembersDegraded: m"),
    ),
    "old-unknown-plus-young-true": (
        "an old Unknown does not let a new True skip the wait",
        {"Degraded": {"status": "Unknown"}},
    ),
    "young-degraded-clears-reported-degraded": (
        "one fault handing over to another is no recovery",
        {"Degraded": {"status": "True", "reason": "B_Young", "lastTransitionTime": "2024-06-01T11:50:00Z"}},
    ),
}


def our_object(status):
    return {
        "metadata": {"name": "x", "labels": owner_labels("cluster_operator_status")},
        "spec": {},
        "status": status,
    }


def outcome(report, existing):
    """Whether there is a write, and the status after it."""
    change = plan_status(report, NOW, our_object(existing or {}))
    return change.writes, change.current["status"]


def by_type(status):
    return {condition["type"]: condition for condition in (status or {}).get("conditions", [])}


def healthy_conditions(version, existing):
    """The reporter's first report, with the times of those conditions that had the same status before."""
    healthy = by_type(json.loads(json.dumps(REPORTER["create"]["seed"]["status"]).replace("4.1", version)))
    for type_, old in by_type(existing).items():
        if type_ in healthy and old["status"] == healthy[type_]["status"]:
            healthy[type_]["lastTransitionTime"] = old["lastTransitionTime"]
    return healthy


def as_the_interface_asks(case, version):
    """Upstream's conditions, with the two differences that hold for every case."""
    upstream, existing = by_type(case["expected"]["status"]), by_type(case["existing_status"])
    # We set four conditions. The fifth is another writer's if it is there.
    del upstream[FIFTH]
    theirs = {FIFTH: existing[FIFTH]} if FIFTH in existing else {}
    # A type with no input gets the reporter's healthy value, and not Unknown.
    healthy = healthy_conditions(version, case["existing_status"])
    return {
        type_: healthy[type_] if c.get("reason") == "NoData" else c for type_, c in upstream.items()
    } | theirs


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["name"])
def test_the_union(case):
    # We take one duration for all types: in the case with rules, that of the rule which matches.
    seconds = next((rule["seconds"] for rule in case["inertia"]["rules"]), case["inertia"]["default_seconds"])
    report = Spec(
        "Marketplace",
        version=case["versions"].get("operator", DEFAULT_VERSION),
        inputs=tuple(map(input_condition, case["operator_conditions"])),
        related_objects=tuple(case["relatedObjects"]),
        inertia=timedelta(seconds=seconds),
        unmanaged=case["managementState"] == "Unmanaged",
    )
    writes, status = outcome(report, case["existing_status"])

    upstream, expected = case["expected"]["status"], as_the_interface_asks(case, report.version)
    for type_, fields in DIFFERENCES.get(case["name"], ("", {}))[1].items():
        assert all(expected[type_].get(key) != value for key, value in fields.items()), (
            "a difference that is none"
        )
        expected[type_] = {**expected[type_], **fields}
    assert status["conditions"] == list(expected.values())
    assert status.get("relatedObjects") == upstream.get("relatedObjects")

    # There is always a version, and it is published only while Available is true.
    available = expected["Available"]["status"] == "True"
    default = [{"name": "operator", "version": DEFAULT_VERSION}] if available else None
    assert status.get("versions") == upstream.get("versions", default)
    assert writes == (case["expected"]["changed"] or case["name"] == "all-well-no-write")
    assert outcome(report, status) == (False, status)


@pytest.mark.parametrize("name", REPORTER)
def test_the_reporter(name):
    case = REPORTER[name]
    related = tuple(REPORTER["create"]["seed"]["status"]["relatedObjects"])
    report = Spec("Marketplace", version=case["version"] or DEFAULT_VERSION, related_objects=related)
    writes, status = outcome(report, case["existing_status"])

    # The seed, since HEAD adds a cosmetic Progressing=True. Where the seed overlooks drift, we restore its
    # first report.
    overlooked = name in ("reason-and-related-drift-ignored", "version-drift")
    assert case["seed"]["changed"] != overlooked
    expected = (REPORTER["create"] if overlooked else case)["seed"]["status"]
    conditions = healthy_conditions("4.1", case["existing_status"]) if overlooked else by_type(expected)
    assert writes
    status = {
        key: value for key, value in status.items() if key != "extension"
    }  # Upstream keeps nothing there.
    assert {**status, "conditions": by_type(status)} == {**expected, "conditions": conditions}


def test_the_degraded_of_someone_elses_cluster_operator_is_not_overwritten():
    theirs = {
        "metadata": {"name": "x"},
        "status": REPORTER["foreign-kept-degraded-overwritten"]["existing_status"],
    }
    for plan in (plan_claim, plan_status):
        change = plan(Spec("x"), NOW, theirs)
        assert (change.action, change.reason) == ("failed", "Conflict")
