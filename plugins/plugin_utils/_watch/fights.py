"""Slows down our writes to an object that another writer keeps changing back."""

from __future__ import annotations

import time
from typing import NamedTuple

from ...module_utils._engine.change import Change
from ...module_utils._kube.resources import Obj, Ref, version_of

# A write is a round of a fight if it undoes someone else's, and is needed this soon after it is allowed.
_SOON_SECONDS = 2.0
FREE_ROUNDS = 10
_FIRST_PAUSE, _MAX_PAUSE = 1.0, 60.0


class _LastWrite(NamedTuple):
    version: int  # 0 after a deletion.
    rounds: int
    next_at: float


class Fights:
    """Times are on the monotonic clock."""

    def __init__(self) -> None:
        self._last: dict[Ref, _LastWrite] = {}

    def pause_for(self, change: Change) -> float:
        """How long this write must still wait."""
        last = self._last.get(change.ref)
        return max(0.0, last.next_at - time.monotonic()) if last else 0.0

    def record(self, outcome: Change) -> None:
        now, last, rounds = time.monotonic(), self._last.get(outcome.ref), 0
        if last and now < last.next_at + _SOON_SECONDS and last.version != _version(outcome.before):
            rounds = last.rounds + 1
        pause = 0.0 if rounds < FREE_ROUNDS else _FIRST_PAUSE * 2 ** min(rounds - FREE_ROUNDS, 10)
        self._last[outcome.ref] = _LastWrite(_version(outcome.stored), rounds, now + min(pause, _MAX_PAUSE))

    def forget_old(self) -> None:
        now = time.monotonic()
        for ref, last in self._last.copy().items():
            if now > last.next_at + _SOON_SECONDS:
                self._last.pop(ref, None)


def _version(obj: Obj | None) -> int:
    return version_of(obj) if obj else 0
