"""Learns from one server's recent answers how much more trying is worthwhile, so that a fault is not paid for per object."""

from __future__ import annotations

import threading
from collections import Counter

_BACKOFF_SECONDS = (0.1, 0.2, 0.4, 0.8, 1.6)
_ENOUGH = 16


class Patience:
    """Safe to share between threads."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._lock = threading.Lock()
        self._futile = 0  # Requests that used up their retries since a retry last helped.
        self._in_a_row: Counter[str] = Counter()

    def pauses(self) -> tuple[float, ...]:
        """Before each retry of a new request. Behind a broken webhook, retries only cost time."""
        if self._in_a_row["given up"] >= _ENOUGH:
            return ()
        return _BACKOFF_SECONDS[:1] if self._futile >= _ENOUGH else _BACKOFF_SECONDS

    def answered(self, *, on_retry: bool) -> None:
        with self._lock:
            self._in_a_row.clear()
            if on_retry:
                self._futile = 0

    def gave_up(self, *, timed_out: bool) -> bool:
        """Whether so many requests have hung that the server counts as down. One that lost etcd still tells its version."""
        with self._lock:
            self._futile += 1
            self._in_a_row.update({"given up": 1, "timed out": int(timed_out)})
            return self._in_a_row["timed out"] >= self._concurrency + _ENOUGH

    def forbidden(self) -> bool:
        """Whether it is time to ask if the server refuses everything."""
        with self._lock:
            self._in_a_row["forbidden"] += 1
            return self._in_a_row["forbidden"] == _ENOUGH
