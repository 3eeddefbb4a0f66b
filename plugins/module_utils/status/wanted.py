"""The status that a ClusterOperator should have, from a report and from the status that it has."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from ..engine.conditions import Condition
from ..engine.ownership import PREFIX
from ..engine.timestamps import format_time
from ..engine.transitions import with_conditions
from ..kube.resources import Obj
from .inertia import Ruling, judge
from .options import Report
from .union import GOOD_STATUS, bad_for, joined_message, joined_reason, relevant_to, worst_status

# Under status.extension, so that one write stores the conditions and their clock together.
INERTIA_KEY = PREFIX + "inertia"

_WITHOUT_INPUT = {
    "Degraded": "Available release version: {version}",
    "Progressing": "Successfully progressed to release version: {version}",
    "Available": "Available release version: {version}",
    "Upgradeable": "{name} is upgradeable",
}


class Wanted(NamedTuple):
    status: Obj
    degraded_after: datetime | None = None


def wanted_status(report: Report, stored: Obj, now: datetime) -> Wanted:
    """Equal to `stored` where there is nothing to write."""
    existing = stored.get("conditions") or []
    if report.unmanaged:
        unknown = [{"type": output, "status": "Unknown", "reason": "Unmanaged"} for output in GOOD_STATUS]
        return Wanted(_with_memory({**stored, "conditions": with_conditions(existing, unknown, now)}, {}))

    conditions = {output: _union(report, output) for output in GOOD_STATUS}
    ruling = _degraded_ruling(report, stored, now)
    if ruling:
        conditions["Degraded"] = _held_back(conditions["Degraded"], ruling)
    status = {**stored, "conditions": with_conditions(existing, conditions.values(), now)}
    if conditions["Available"]["status"] == "True":
        status["versions"] = _with_version(stored.get("versions") or [], report.version)
    if _unordered(stored.get("relatedObjects") or []) != _unordered(list(report.related_objects)):
        status["relatedObjects"] = list(report.related_objects)
    return Wanted(_with_memory(status, ruling.memory if ruling else {}), ruling.due if ruling else None)


def _union(report: Report, output: str) -> Condition:
    relevant, bad = relevant_to(output, report.readings), bad_for(output, report.readings)
    status = GOOD_STATUS[output]
    if bad:
        status, reason, message = worst_status(output, bad), joined_reason(output, bad), joined_message(bad)
    elif relevant:
        reason, message = "AsExpected", joined_message(relevant) or "All is well"
    else:
        reason, message = (
            "OperatorAvailable",
            _WITHOUT_INPUT[output].format(name=report.name, version=report.version),
        )
    fields = {"type": output, "status": status, "reason": reason, "message": message}
    return {key: value for key, value in fields.items() if value}


def _degraded_ruling(report: Report, stored: Obj, now: datetime) -> Ruling | None:
    if not report.inertia:
        return None
    measured = (
        old
        for old in stored.get("conditions") or []
        if old["type"] == "Degraded" and old.get("reason") != "Unmanaged"
    )
    reported = next((old["status"] for old in measured), "False")
    memory = (stored.get("extension") or {}).get(INERTIA_KEY)
    return judge(
        bad_for("Degraded", report.readings), memory, reported=reported, inertia=report.inertia, now=now
    )


def _held_back(degraded: Condition, ruling: Ruling) -> Condition:
    if ruling.status != "False" or not ruling.due:
        return {**degraded, "status": ruling.status}
    cause = degraded.get("message") or degraded.get("reason", "")
    message = f"Counts as degraded if it lasts beyond {format_time(ruling.due)}:\n{cause}"
    return {"type": "Degraded", "status": "False", "reason": "WithinInertia", "message": message}


def _with_version(versions: list[Obj], version: str) -> list[Obj]:
    ours = {"name": "operator", "version": version}
    updated = [ours if entry["name"] == "operator" else entry for entry in versions]
    return updated if ours in updated else [*updated, ours]


def _unordered(entries: list[Obj]) -> list[list[tuple[str, str]]]:
    return sorted(sorted(entry.items()) for entry in entries)


def _with_memory(status: Obj, memory: Obj) -> Obj:
    extension = status.get("extension") or {}
    if extension.get(INERTIA_KEY, {}) == memory:
        return status
    others = {key: value for key, value in extension.items() if key != INERTIA_KEY}
    return {**status, "extension": {**others, INERTIA_KEY: memory} if memory else others}
