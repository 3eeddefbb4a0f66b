"""Prints a long run's progress."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ansible.utils.display import Display

from ..module_utils.engine.entry import Progress

_FIRST_SECONDS = 3.0
_EVERY_SECONDS = 5.0


@contextmanager
def ticking(label: str) -> Iterator[Progress]:
    progress, finished, started = Progress(), threading.Event(), time.monotonic()

    def tick() -> None:
        # A signal that this thread took would not wake the main one, and Ctrl-C would wait for the request under way.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGALRM})
        pause = _FIRST_SECONDS
        while not finished.wait(pause):
            # On stderr, so that a JSON callback's output stays JSON.
            Display().display(f"{label}: {progress} ({time.monotonic() - started:.0f} s)", stderr=True)
            pause = _EVERY_SECONDS

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield progress
    finally:
        finished.set()
        thread.join()
