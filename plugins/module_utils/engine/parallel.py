"""Bounded parallel calls that stop promptly when the task is interrupted."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Callable, TypeVar

from ..kube.errors import Failure

T = TypeVar("T")
R = TypeVar("R")

_ENOUGH_THREADS = 18  # In the whole process: the default concurrency, the main thread and the progress ticker.
_PAUSE_SECONDS = 0.1


def parallel(function: Callable[[T], R], items: Iterable[T], workers: int) -> list[R]:
    """The results in the order of `items`. The first exception stops further calls and is raised."""
    todo = list(items)
    if len(todo) <= 1 or workers == 1:
        return [function(item) for item in todo]
    return _in_threads(function, todo, workers)


def in_thread(function: Callable[[], R]) -> R:
    return _in_threads(lambda call: call(), [function], 1)[0]


def _in_threads(function: Callable[[T], R], todo: list[T], workers: int) -> list[R]:
    results: dict[int, R] = {}
    errors: list[BaseException] = []
    remaining = iter(range(len(todo)))
    handed_out = threading.Event()

    def work() -> None:
        _wait_for_turns()
        for index in remaining:
            if errors:
                break
            try:
                results[index] = function(todo[index])
            except BaseException as error:
                errors.append(error)
        handed_out.set()

    threads: list[threading.Thread] = []
    try:
        while len(threads) < min(workers, len(todo)):
            # Each thread costs a TLS handshake. With many at work and answers coming back, only a long job gains from more.
            crowded = results and threading.active_count() >= _ENOUGH_THREADS
            if handed_out.wait(_PAUSE_SECONDS if crowded else 0):
                break
            # Daemon threads, not concurrent.futures: its exit handler would wait out a hung request after Ctrl-C.
            threads.append(threading.Thread(target=work, daemon=True))
            threads[-1].start()
        for thread in threads:
            # In slices: a signal that lands on another thread is handled only once the main one wakes.
            while thread.is_alive():
                thread.join(0.2)
    except BaseException as interruption:
        errors.append(interruption)
        raise
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(todo))]


def together(*calls: Callable[[], Any]) -> list[Any]:
    """The results of calls that do not depend on each other. If several fail, the first of them in `calls` is raised."""
    outcomes = parallel(lambda call: attempt(lambda: [call()]), calls, len(calls))  # In a list: a result may be a `Failure`.
    results = []
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            raise outcome
        results += outcome
    return results


def _wait_for_turns() -> None:
    """Tells Linux that this thread need not interrupt others when an answer wakes it: it would only queue for the GIL."""
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def attempt(function: Callable[[], R]) -> R | Failure:
    """The result, or the failure as a value, for work that must go on past it."""
    try:
        return function()
    except Failure as failure:
        return failure
