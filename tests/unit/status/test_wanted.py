import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.times import format_time
from ansible_collections.reconcile.kube.plugins.module_utils._status.metadata import INERTIA_KEY
from ansible_collections.reconcile.kube.plugins.module_utils._status.plan import (
    Snapshot,
    plan,
    plan_claim,
    plan_status,
)
from ansible_collections.reconcile.kube.plugins.module_utils._status.plan_conditions import wanted_status
from ansible_collections.reconcile.kube.plugins.module_utils._status.spec import (
    GOOD_STATUS,
    InputCondition,
    Spec,
)

START = datetime(2024, 6, 1, tzinfo=UTC)
A, B = InputCondition("ADegraded", "True", "Error", "a"), InputCondition("BDegraded", "True", "Error", "b")
FINE, UNSURE = InputCondition("ADegraded", "False"), InputCondition("CDegraded", "Unknown")


def by_type(status):
    return {condition["type"]: condition for condition in status.get("conditions", [])}


def degraded_over_time(*runs, status=None):
    """Each run is the second at which it happens, and its inputs. The inertia is two minutes."""
    seen, status = [], status or {}
    for second, *inputs in runs:
        report = Spec("x", inputs=tuple(inputs), inertia=timedelta(minutes=2))
        status = wanted_status(report, status, START + timedelta(seconds=second)).status
        seen.append(by_type(status)["Degraded"]["status"])
    return " ".join(seen)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        pytest.param(
            [(0, A), (120, A), (121, A), (122, FINE)],
            "False False True False",
            id="a lasting fault, then recovery",
        ),
        pytest.param([(0, A), (100, FINE), (110, A), (130, A)], "False False False True", id="flapping"),
        pytest.param([(0, A), (100, B), (130, A)], "False False True", id="handing over while young"),
        pytest.param([(0, A), (130, A), (131, B)], "False True True", id="handing over once reported"),
        pytest.param(
            [(0, A), (10, FINE), (200, A), (320, A), (321, A)],
            "False False False False True",
            id="a new fault",
        ),
        pytest.param(
            [(0, UNSURE), (130, UNSURE, A), (251, UNSURE, A)],
            "False Unknown True",
            id="unknown, then definite",
        ),
        pytest.param([(0, replace(A, since=START - timedelta(hours=1)))], "True", id="an old input"),
        pytest.param(
            [(s, replace(A, since=START + timedelta(days=1))) for s in (0, 121)],
            "False True",
            id="a skewed clock",
        ),
    ],
)
def test_inertia(runs, expected):
    assert degraded_over_time(*runs) == expected


@pytest.mark.parametrize(
    "memory", ["text", [], {"degraded": 5}, {"degraded": {"since": "soon"}}, {"degraded": {"since": None}}]
)
def test_a_damaged_clock_starts_again(memory):
    assert degraded_over_time((0, A), (121, A), status={"extension": {INERTIA_KEY: memory}}) == "False True"


def random_report(rng, now):
    inputs = [
        InputCondition(
            rng.choice(["", "A", "B"]) + rng.choice([*GOOD_STATUS, "Ready"]),
            rng.choice(["True", "False", "Unknown"]),
            rng.choice(["", "X", "Y"]),
            rng.choice(["", "one", "two\none", "long " * 1000]),
            rng.choice([None, now - timedelta(seconds=rng.randrange(-50, 400))]),
        )
        for _ in range(rng.randrange(7))
    ]
    related = [
        {"group": "", "resource": "namespaces", "name": name} for name in rng.sample("abc", rng.randrange(4))
    ]
    inertia = timedelta(seconds=rng.choice([0, 120]))
    return Spec("x", rng.choice("12"), tuple(inputs), tuple(related), inertia, unmanaged=rng.random() < 0.1)


@pytest.mark.parametrize("seed", range(40))
def test_any_history_of_reports(seed):
    rng, now = random.Random(seed), START
    custom = {"type": "Custom", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    operand = {"name": "operand", "version": "7"}
    stored = plan_claim(Spec("x"), now, None).after
    stored["status"] = {"conditions": [custom], "versions": [operand], "extension": {"theirs": 1}}
    for _ in range(25):
        now += timedelta(seconds=rng.randrange(1, 200))
        report, before = random_report(rng, now), stored["status"]
        stored = plan_status(report, now, stored).current
        after = stored["status"]

        shuffled = {
            key: tuple(rng.sample(getattr(report, key), len(getattr(report, key))))
            for key in ("inputs", "related_objects")
        }
        assert not plan_status(replace(report, **shuffled), now, stored).writes
        if not report.inertia:
            assert not plan_status(report, now + timedelta(days=1), stored).writes
        assert (after["conditions"][0], after["versions"][0], after["extension"]["theirs"]) == (
            custom,
            operand,
            1,
        )
        for type_ in GOOD_STATUS:
            old, new = by_type(before).get(type_, {}), by_type(after)[type_]
            assert new["lastTransitionTime"] == (
                old["lastTransitionTime"] if old.get("status") == new["status"] else format_time(now)
            )
        if by_type(after)["Available"]["status"] == "True":
            assert after["versions"][1:] == [{"name": "operator", "version": report.version}]
        else:
            assert after["versions"] == before["versions"]


def our_object(spec, now):
    return plan_status(spec, now, {**plan_claim(spec, now, None).after, "status": {}}).current


def test_a_fault_that_is_held_back_is_reported_at_the_next_run_that_the_plan_asks_for():
    spec = Spec("x", inputs=(A,), inertia=timedelta(minutes=2))
    snapshot = Snapshot(our_object(spec, START))
    waiting = plan(spec, snapshot, START.timestamp() + 0.5)
    assert not waiting.changes[0].writes
    assert not plan(spec, snapshot, waiting.next_run_at - 0.1).changes[0].writes

    due = plan(spec, snapshot, waiting.next_run_at)
    assert by_type(due.changes[0].after["status"])["Degraded"]["status"] == "True"
    assert due.next_run_at is None


def test_a_later_run_that_wins_a_conflict_keeps_its_status():
    later = START + timedelta(seconds=5)
    ours = Spec("x", inputs=(A,), observed_at=START)
    theirs = our_object(Spec("x", inputs=(B,), observed_at=later), later)

    (change,) = plan(ours, Snapshot(our_object(Spec("x"), START)), START.timestamp()).changes
    assert change.writes and change.replan(theirs).reason == "Superseded"
    # Found at the first read, the same time lies in the future, and so comes from a wrong clock.
    assert plan(ours, Snapshot(theirs), START.timestamp()).changes[0].writes
