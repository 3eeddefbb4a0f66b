import threading
import time

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine import parallel as engine
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure


def test_calls_that_wait_get_every_worker():
    all_waiting = threading.Barrier(4, timeout=60)
    assert sorted(engine.parallel(lambda _number: all_waiting.wait(), range(4), 4)) == [0, 1, 2, 3]


def test_nested_calls_share_one_limit_of_threads_and_give_them_back(monkeypatch):
    monkeypatch.setattr(engine, "_SPARE_THREADS", spare := threading.Semaphore(5))
    before, most = threading.active_count(), []

    def leaf(number):
        time.sleep(0.001)
        most.append(threading.active_count() - before)
        return number

    assert (
        engine.parallel(lambda _outer: engine.parallel(leaf, range(10), 10), range(20), 20)
        == [list(range(10))] * 20
    )
    # One thread stands in for the main one, and a thread that has given its place back may still be ending.
    assert 1 < max(most) <= 1 + 2 * 5
    assert [spare.acquire(blocking=False) for _ in range(6)] == [True] * 5 + [False]


def test_together_raises_by_position_and_not_by_time():
    second_failed = threading.Event()

    def first():
        second_failed.wait(60)
        raise Failure("First", "")

    def second():
        second_failed.set()
        raise Failure("Second", "")

    with pytest.raises(Failure) as raised:
        engine.together(first, second)
    assert raised.value.reason == "First"


def test_together_passes_on_a_failure_that_is_returned():
    returned = Failure("Returned", "")
    assert engine.together(lambda: 1, lambda: returned) == [1, returned]
