"""Delays Ctrl-C, SIGTERM and a task's timeout while an object has been deleted and not yet created again."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Callable, TypeVar

from .._kube.errors import Failure
from .._kube.reasons import Reason
from .parallel import in_thread

R = TypeVar("R")

# Ansible implements a task's timeout with SIGALRM.
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM)
_MAX_DELAY_SECONDS = 30


class _UnderWay:
    """The calls that must end before the process does. Signals belong to the process, so this does too."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.count = 0
        self.stopping = False


_UNDER_WAY = _UnderWay()


def uninterrupted(function: Callable[[], R]) -> R:
    """Calls `function`, and makes `delaying_signals` wait for it. After a signal, no new call begins."""

    def counted() -> R:
        with _UNDER_WAY.changed:
            if _UNDER_WAY.stopping:
                raise Failure(Reason.INTERRUPTED, "The run was interrupted.")
            _UNDER_WAY.count += 1
        try:
            return function()
        finally:
            with _UNDER_WAY.changed:
                _UNDER_WAY.count -= 1
                _UNDER_WAY.changed.notify_all()

    # A signal handler suspends the main thread, so it can only wait for a call on another thread.
    return in_thread(counted)


@contextmanager
def delaying_signals() -> Iterator[None]:
    """Holds a signal back until the running `uninterrupted` calls have ended, for 30 seconds at most."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = {
        number: handler
        for number in _SIGNALS
        if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None)
    }

    def finish_first(number: int, _frame: object) -> None:
        with _UNDER_WAY.changed:
            _UNDER_WAY.stopping = True
            _UNDER_WAY.changed.wait_for(lambda: not _UNDER_WAY.count, _MAX_DELAY_SECONDS)
        signal.signal(number, usual[signal.Signals(number)])
        signal.raise_signal(number)

    _UNDER_WAY.stopping = False
    for number in usual:
        signal.signal(number, finish_first)
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
