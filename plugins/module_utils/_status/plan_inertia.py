"""Holds `Degraded` back until a fault has lasted, across separate runs.

The clock belongs to the ClusterOperator, not to one input. It keeps running if one fault follows another, or
if a fault returns within the inertia.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from .._engine.conditions import Condition, condition
from .._engine.times import format_time, parse_time
from .._kube.reasons import Reason
from .._kube.resources import Obj
from .metadata import INERTIA_KEY
from .spec import InputCondition


class DegradedPeriod(NamedTuple):
    """An ended period stays stored until the next begins, because removing it would take a write."""

    since: datetime
    ended: datetime | None = None


def apply_inertia(
    degraded: Condition, bad: Sequence[InputCondition], stored: Obj, inertia: timedelta, now: datetime
) -> tuple[Condition, Obj, datetime | None]:
    """The condition to report, the clocks to store, and when a fault that is held back will count.

    `degraded` is the union of the inputs, of which `bad` are the faults. `stored` is the last run's status.
    """
    if not inertia:
        return degraded, {}, None
    clocks = (stored.get("extension") or {}).get(INERTIA_KEY)
    # True has its own clock, so that an old Unknown does not let a new True skip the wait.
    faults = {"degraded": [given for given in bad if given.status == "True"], "notHealthy": bad}
    periods = {
        key: _advanced(_stored_period(clocks, key), inputs, inertia, now) for key, inputs in faults.items()
    }
    kept = {key: _as_json(period) for key, period in periods.items() if period}
    due = None
    for key, status in (("degraded", "True"), ("notHealthy", "Unknown")):
        period = periods[key]
        if period and not period.ended:
            # A fault that the stored status already shows is not held back again.
            if _reported(stored) in ("True", status) or now - period.since > inertia:
                return {**degraded, "status": status}, kept, due
            due = period.since + inertia
    if not due:
        return degraded, kept, None
    cause = degraded.get("message") or degraded.get("reason", "")
    message = f"Counts as degraded if it lasts beyond {format_time(due)}:\n{cause}"
    return condition("Degraded", False, Reason.WITHIN_INERTIA, message), kept, due


def _reported(stored: Obj) -> str:
    """The stored status of Degraded. The Unknown of an unmanaged operator does not count."""
    measured = (
        old
        for old in stored.get("conditions") or []
        if old["type"] == "Degraded" and old.get("reason") != Reason.UNMANAGED
    )
    return next((old["status"] for old in measured), "False")


def _advanced(
    period: DegradedPeriod | None, faults: Sequence[InputCondition], inertia: timedelta, now: datetime
) -> DegradedPeriod | None:
    if not faults:
        return DegradedPeriod(period.since, period.ended or now) if period else None
    since = min([now, *(fault.since for fault in faults if fault.since)])
    continues = period is not None and (period.ended is None or since - period.ended <= inertia)
    return DegradedPeriod(min(since, period.since) if period and continues else since)


def _stored_period(clocks: Any, key: str) -> DegradedPeriod | None:
    stored = clocks.get(key) if isinstance(clocks, dict) else None
    since = parse_time(stored.get("since")) if isinstance(stored, dict) else None
    return DegradedPeriod(since, parse_time(stored.get("ended"))) if stored and since else None


def _as_json(period: DegradedPeriod) -> Obj:
    return {key: format_time(time) for key, time in period._asdict().items() if time}
