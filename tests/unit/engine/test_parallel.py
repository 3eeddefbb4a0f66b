import threading

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils.engine import parallel as engine
from ansible_collections.reconcile.kube.plugins.module_utils.kube.errors import Failure


def test_calls_that_wait_get_every_worker_even_in_a_crowded_process(monkeypatch):
    monkeypatch.setattr(engine, "_ENOUGH_THREADS", 0)
    all_waiting = threading.Barrier(4, timeout=60)

    def call(number):
        return all_waiting.wait() if number else "quick"

    quick, *waited = engine.parallel(call, range(5), 4)
    assert (quick, sorted(waited)) == ("quick", [0, 1, 2, 3])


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
