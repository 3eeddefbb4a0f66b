import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.lock import (
    Turn,
    ended,
    seconds_to_wait,
    turn_in,
)


@pytest.mark.parametrize(
    ("last", "now", "watched", "wait"),
    [
        (None, 1000, 0, 0),
        (Turn("mine", 1000, writing=True), 1000, 0, 0),
        (Turn("other", 990, writing=False), 1000, 0, 50),
        (Turn("other", 990, writing=True), 1000, 0, 80),
        (Turn("other", 5000, writing=False), 1000, 15, 45),
        (Turn("other", None, writing=False), 1000, 0, 60),
        (Turn("other", 0, writing=False), None, 0, 60),
    ],
    ids=["first", "same group", "recent", "killed", "in the future", "no time", "no clock"],
)
def test_the_wait_before_a_turn(last, now, watched, wait):
    assert seconds_to_wait(last, "mine", 60, now, watched) == wait


def test_a_damaged_record_is_taken_for_a_turn_in_progress():
    assert turn_in({"data": {"group": "a", "time": "noon"}}) == Turn("a", None, writing=True)


def test_after_a_write_that_outlasted_its_turn_every_group_waits():
    last = ended("slow", Turn("next", 95, writing=False), 100)

    assert [seconds_to_wait(last, group, 60, 100, 0) for group in ("slow", "next")] == [60, 60]
