import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.change import Change
from ansible_collections.reconcile.kube.plugins.module_utils._engine.diff import MAX_DIFF_BYTES, diffs
from ansible_collections.reconcile.kube.plugins.module_utils._engine.parallel import parallel
from ansible_collections.reconcile.kube.plugins.module_utils._engine.report import report
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import CONFIG_MAP, Ref


def ref(number):
    return Ref(CONFIG_MAP, f"team-{number:04}", "settings")


def result_of(*changes):
    return report(changes, [], check_mode=False, diff=False)


def test_failures_that_differ_only_by_their_object_share_a_line():
    result = result_of(
        *(Change("failed", ref(n), reason="Denied", message=f'not in "team-{n:04}"') for n in range(1000))
    )

    assert result["msg"].count("\n") == 0
    assert "ConfigMap team-0004/settings and 995 more: Denied: " in result["msg"]


def test_a_thousand_unlike_failures_make_a_message_of_bounded_size():
    result = result_of(
        *(Change("failed", ref(n), reason="Denied", message=f"{n} " * 10_000) for n in range(1000))
    )

    assert len(result["msg"]) < 15_000
    assert result["msg"].endswith("and 992 more kinds of failure.")


def test_bookkeeping_counts_only_when_it_fails():
    assert not result_of(Change("updated", ref(0), bookkeeping=True))["changed"]
    assert result_of(Change("failed", ref(0), bookkeeping=True))["failed"]


def test_a_failure_that_may_have_written_is_a_change():
    assert [result_of(Change("failed", ref(0), touched=touched))["changed"] for touched in (False, True)] == [
        False,
        True,
    ]


def test_an_object_is_not_both_unchanged_and_updated():
    summary = result_of(Change("unchanged", ref(0)), Change("updated", ref(0)))["summary"]

    assert (summary["unchanged"], summary["updated"]) == (0, 1)


def test_diffs_are_bounded_and_say_what_is_left_out():
    entries = diffs(
        Change("created", ref(n), after={"metadata": {}, "data": {"a": f"{n}" * 5000}})
        for n in range(100, 1000)
    )

    assert sum(len(entry.get("after", "")) for entry in entries) <= MAX_DIFF_BYTES
    assert (
        entries[-1]["prepared"] == f"The diffs of {901 - len(entries)} more objects are left out for size.\n"
    )


def test_parallel_keeps_the_order_and_raises_what_a_call_raises():
    assert parallel(str, range(100), 8) == [str(number) for number in range(100)]
    with pytest.raises(ZeroDivisionError):
        parallel(lambda number: 1 / number, range(100), 8)


def test_writes_of_several_rounds_are_one_entry_from_the_first_state_to_the_last():
    one, two, three = ({"metadata": {}, "data": {"a": value}} for value in ("one", "two", "three"))
    rounds = [
        Change("updated", ref(0), one, two, changed_keys=("a",)),
        Change("updated", ref(0), two, three, changed_keys=("b", "a")),
        Change("created", ref(1), after=one),
        Change("updated", ref(1), one, two, changed_keys=("a",)),
    ]
    result = report(rounds, [], check_mode=False, diff=True)

    entries = [(entry["action"], entry.get("changed_keys")) for entry in result["changes"]]
    assert entries == [("updated", ["a", "b"]), ("created", None)]
    assert "one" in result["diff"][0]["before"] and "three" in result["diff"][0]["after"]


def test_a_failure_is_listed_once_beside_the_write_that_came_before_it():
    failure = Change("failed", ref(0), reason="CrashLooping")
    result = result_of(Change("updated", ref(0)), failure, failure)

    assert [entry["action"] for entry in result["changes"]] == ["updated", "failed"]


def test_a_change_may_fail_under_another_reason_with_the_requests_own_as_the_cause():
    change = Change("updated", ref(0), fails_as="ConfigMapError")
    (refused,) = result_of(change.instead("failed", "Forbidden", "No."))["changes"]
    (foreign,) = result_of(change.instead("failed", "Conflict", "Theirs."))["changes"]

    assert (refused["reason"], refused["cause"]) == ("ConfigMapError", "Forbidden")
    assert (foreign["reason"], foreign.get("cause")) == ("Conflict", None)
