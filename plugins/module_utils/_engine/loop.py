"""The one loop of every reconciler: observe, plan, apply and wait until done. Nothing else sleeps."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Callable, TypeVar

from .._kube.errors import Failure
from .._kube.reasons import Reason
from .change import Change, Plan
from .run import Run

S = TypeVar("S")
P = TypeVar("P", bound=Plan)

_LONGEST_EXTRA_PAUSE = 2.0
# A correct planner makes progress in each round. This many rounds without a pause mean that it does not.
_MAX_ROUNDS_AT_ONCE = 100


def converge(
    run: Run,
    observe: Callable[[S | None, Sequence[Change]], S],
    plan: Callable[[S, float], P],
    remember: Callable[[S, P, Sequence[Change], float], S] | None = None,
) -> tuple[S, P, list[Change]]:
    """Returns the last snapshot, the plan made from it, and the outcomes of that plan's changes.

    `observe` is given the previous snapshot and the outcomes since, so that it reads only what it must.

    `plan` is given the time, in seconds since the epoch. It keeps its own deadline, and says when it is done.
    Check mode never waits: it ends at the first plan that would.

    `remember` is for a planner that must know what it did in earlier rounds. It is given a snapshot, its
    plan, the outcomes and the time after the writes, and returns the snapshot that `observe` gets next.
    """
    snapshot: S | None = None
    outcomes: list[Change] = []
    rounds_at_once = 0
    first_pause = woken = 0.0
    while True:
        snapshot = observe(snapshot, outcomes)
        now = time.time()
        planned = plan(snapshot, now)
        outcomes = run.apply(planned.changes)
        if planned.again_at is None or (run.check_mode and planned.again_at > now):
            run.run_again_by(planned.next_run_at)
            return snapshot, planned, outcomes
        if remember:
            snapshot = remember(snapshot, planned, outcomes, time.time())
        rounds_at_once = rounds_at_once + 1 if planned.again_at <= now else 0
        if rounds_at_once > _MAX_ROUNDS_AT_ONCE:
            raise Failure(Reason.CONTENDED, "The objects keep changing; run again, or stop the other writer.")
        if planned.again_at > now:
            run.progress.start(planned.waiting_for or "waiting")
            moment = time.monotonic()
            first_pause = first_pause or moment
            # Look less often as the wait grows long, and leave a slow server idle for half of the time.
            extra = min(max((moment - first_pause) / 20, moment - (woken or moment)), _LONGEST_EXTRA_PAUSE)
            run.session.sleep(max(planned.again_at - time.time(), extra))
            woken = time.monotonic()
