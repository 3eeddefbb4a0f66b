"""Bounded parallel calls that stop promptly when the task is interrupted."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable
from typing import Any, Callable, TypeVar

from .._kube.errors import Failure

T = TypeVar("T")
R = TypeVar("R")

# For the whole process, however calls are nested. A thread uses one socket, so this bounds sockets too.
MAX_THREADS = 256
_SPARE_THREADS = threading.Semaphore(MAX_THREADS)


def parallel(function: Callable[[T], R], items: Iterable[T], workers: int) -> list[R]:
    """The results in the order of `items`. The first exception stops further calls and is raised.

    Up to `workers` calls run at once; fewer while the process has no threads to spare, but always one.
    """
    todo = list(items)
    if len(todo) <= 1 or workers == 1:
        return [function(item) for item in todo]
    # The main thread only waits, so that it can act on a signal at once.
    return _in_threads(
        function, todo, workers, caller_works=threading.current_thread() is not threading.main_thread()
    )


def in_thread(function: Callable[[], R]) -> R:
    return _in_threads(lambda call: call(), [function], 1, caller_works=False)[0]


def _in_threads(function: Callable[[T], R], todo: list[T], workers: int, *, caller_works: bool) -> list[R]:
    results: dict[int, R] = {}
    errors: list[BaseException] = []
    remaining = deque(range(len(todo)))
    threads: list[threading.Thread] = []

    def start(target: Callable[[], None]) -> None:
        # Daemon threads: after Ctrl-C, the exit handler of concurrent.futures would wait for a hung request.
        thread = threading.Thread(target=target, daemon=True)
        thread.start()
        threads.append(thread)

    def call_next() -> bool:
        try:
            index = remaining.popleft()
        except IndexError:
            return False
        try:
            results[index] = function(todo[index])
        except BaseException as error:
            errors.append(error)
        return True

    def help_out() -> None:
        while not errors and call_next():
            pass
        _SPARE_THREADS.release()

    def lead() -> None:
        """Needs no spare thread, so nested calls cannot deadlock. It adds helpers as threads become free."""
        helpers = 0
        while not errors:
            while helpers < workers - 1 and len(remaining) > 1 and _SPARE_THREADS.acquire(blocking=False):
                try:
                    start(help_out)
                except RuntimeError:  # The system allows no more threads.
                    _SPARE_THREADS.release()
                    break
                helpers += 1
            if not call_next():
                return

    try:
        if caller_works:
            lead()
        else:
            leader = threading.Thread(target=lead, daemon=True)
            leader.start()
            _join(leader)
        for thread in threads:
            _join(thread)
    except BaseException as interruption:
        errors.append(interruption)
        raise
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(todo))]


def together(*calls: Callable[[], Any]) -> list[Any]:
    """The results of independent calls. If several fail, the earliest of them in `calls` is raised."""
    # Each result is wrapped in a list, to tell a `Failure` that is returned from one that is raised.
    outcomes = parallel(lambda call: attempt(lambda: [call()]), calls, len(calls))
    results = []
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            raise outcome
        results += outcome
    return results


def _join(thread: threading.Thread) -> None:
    # In slices, because a signal that lands on another thread is handled only when the main one wakes.
    while thread.is_alive():
        thread.join(0.2)


def attempt(function: Callable[..., R], *args: Any, **options: Any) -> R | Failure:
    """The result, or the failure as a value, for work that must go on past it."""
    try:
        return function(*args, **options)
    except Failure as failure:
        return failure
