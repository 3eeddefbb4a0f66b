"""Holds `Degraded` back until a fault has lasted, across separate runs.

The clock belongs to the ClusterOperator and not to one input: a fault that hands over to another, or that returns before the
inertia has passed, goes on counting.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ..engine.timestamps import format_time, parse_time
from ..kube.resources import Obj
from .union import Reading


class Spell(NamedTuple):
    """A stretch of trouble. An ended one is kept until the next begins, because forgetting it would take a write."""

    since: datetime
    ended: datetime | None = None


class Ruling(NamedTuple):
    status: str
    memory: Obj  # To store, and to hand to the next run.
    due: datetime | None  # When a fault that is held back will count, if it lasts.


def judge(bad: Sequence[Reading], memory: Any, *, reported: str, inertia: timedelta, now: datetime) -> Ruling:
    """`reported` is the status that Degraded has now. What it already admits to is not held back again."""
    # Definite faults have their own clock, so that a long-standing Unknown does not let a new True skip the wait.
    faults = {"degraded": [reading for reading in bad if reading.status == "True"], "notHealthy": bad}
    spells = {
        key: _advanced(_recalled(memory, key), readings, inertia, now) for key, readings in faults.items()
    }
    kept = {key: _stored(spell) for key, spell in spells.items() if spell}
    due = None
    for key, status in (("degraded", "True"), ("notHealthy", "Unknown")):
        spell = spells[key]
        if spell and not spell.ended:
            if reported in ("True", status) or now - spell.since > inertia:
                return Ruling(status, kept, due)
            due = spell.since + inertia
    return Ruling("False", kept, due)


def _advanced(
    spell: Spell | None, faults: Sequence[Reading], inertia: timedelta, now: datetime
) -> Spell | None:
    if not faults:
        return Spell(spell.since, spell.ended or now) if spell else None
    since = min([now, *(fault.since for fault in faults if fault.since)])
    continues = spell is not None and (spell.ended is None or since - spell.ended <= inertia)
    return Spell(min(since, spell.since) if spell and continues else since)


def _recalled(memory: Any, key: str) -> Spell | None:
    stored = memory.get(key) if isinstance(memory, dict) else None
    since = parse_time(stored.get("since")) if isinstance(stored, dict) else None
    return Spell(since, parse_time(stored.get("ended"))) if stored and since else None


def _stored(spell: Spell) -> Obj:
    return {key: format_time(time) for key, time in spell._asdict().items() if time}
