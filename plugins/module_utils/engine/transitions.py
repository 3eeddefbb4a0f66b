"""Conditions as an object's status stores them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from ..kube.resources import Obj
from .conditions import Condition
from .timestamps import format_time


def stored_conditions(obj: Obj | None) -> list[Obj]:
    conditions = ((obj or {}).get("status") or {}).get("conditions")
    return [entry for entry in conditions if isinstance(entry, dict)] if isinstance(conditions, list) else []


def with_conditions(stored: Iterable[Obj], wanted: Iterable[Condition], now: datetime) -> list[Obj]:
    """Sets each wanted type in place, or appends it. Other types stay, and a time moves only when its status does."""
    merged = list(stored)
    for condition in wanted:
        index = next((i for i, old in enumerate(merged) if old.get("type") == condition["type"]), len(merged))
        old = merged[index] if index < len(merged) else {}
        since = old.get("lastTransitionTime") if old.get("status") == condition["status"] else None
        if not since or any((old.get(key) or "") != condition.get(key, "") for key in ("reason", "message")):
            merged[index : index + 1] = [{**condition, "lastTransitionTime": since or format_time(now)}]
    return merged
