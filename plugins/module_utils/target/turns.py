"""The record of which restart group changed last, and how long the next one must wait. Pure.

The record is a ConfigMap of a fixed name, so that runs which share no other object find it without the right to list.
"""

from __future__ import annotations

from typing import NamedTuple

from ..engine.ownership import owner_labels
from ..kube.resources import Obj, Ref
from .plan import MODULE

RECORD_NAME = "reconcile-kube-restart"
# A run that took a turn and never ended it is taken to have been killed after this long.
WRITING_SECONDS = 30


class Turn(NamedTuple):
    group: str
    at: int | None  # Unix time by the API server's clock; None if that could not be read.
    writing: bool  # The group's writes have begun, and have not been seen to end.


def turn_in(record: Obj | None) -> Turn | None:
    data = (record or {}).get("data") or {}
    if "group" not in data:
        return None
    at = data.get("time", "")
    return Turn(data["group"], int(at) if at.isdecimal() and len(at) < 20 else None, data.get("state") != "written")


def record_of(ref: Ref, turn: Turn | None, observed: Obj | None) -> Obj:
    metadata = {**(observed["metadata"] if observed else {"namespace": ref.namespace, "name": ref.name})}
    metadata["labels"] = {**metadata.get("labels", {}), **owner_labels(MODULE)}
    metadata.pop("ownerReferences", None)
    if turn is None:
        return {"metadata": metadata, "data": {}}
    data = {"group": turn.group, "time": str(turn.at or ""), "state": "writing" if turn.writing else "written"}
    return {"metadata": metadata, "data": data}


def seconds_to_wait(last: Turn | None, group: str, settle: float, now: float | None, unchanged_for: float) -> float:
    """`now` is by the API server's clock. `unchanged_for` is how long we have watched `last`, which bounds a wrong clock."""
    if last is None or last.group == group or not settle:
        return 0
    age = unchanged_for if now is None or last.at is None else max(unchanged_for, now - last.at)
    return max(0, settle + (WRITING_SECONDS if last.writing else 0) - age)


def ended(mine: Turn, found: Turn | None, at: int | None) -> Turn:
    """If another group took over while we still wrote, both have changed, so the next must wait whatever its name."""
    if found is None or found.group == mine.group:
        return Turn(mine.group, at, writing=False)
    return Turn("", at, found.writing)
