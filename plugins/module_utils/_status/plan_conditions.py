"""The status that a ClusterOperator should have. Each of its four conditions is the union of many inputs.

A union depends on the set of inputs, never on their order, and its size is bounded.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

from .._engine.conditions import Condition, condition, with_conditions
from .._kube.reasons import Reason
from .._kube.resources import Obj
from .metadata import with_inertia
from .plan_inertia import apply_inertia
from .spec import GOOD_STATUS, InputCondition, Spec

OPPOSITE = {"True": "False", "False": "True"}
# Each task or resource reports this type for its own catalogs. One True is enough, because OpenShift raises a
# critical alert for anything but Available=True. The other catalogs show under Degraded or Progressing.
CATALOGS_AVAILABLE = "CatalogRegistryAvailable"

MAX_MESSAGE = 4096
MAX_LINE = 1024
MAX_REASON = 1024
ROOM_FOR_COUNT = 32

_WITHOUT_INPUT = {
    "Degraded": "Available release version: {version}",
    "Progressing": "Successfully progressed to release version: {version}",
    "Available": "Available release version: {version}",
    "Upgradeable": "{name} is upgradeable",
}


class Wanted(NamedTuple):
    status: Obj
    degraded_after: datetime | None = None


def wanted_status(spec: Spec, stored: Obj, now: datetime) -> Wanted:
    """Equal to `stored` where there is nothing to write."""
    existing, now = stored.get("conditions") or [], now.replace(microsecond=0)
    if spec.unmanaged:
        unknown = [condition(output, "Unknown", Reason.UNMANAGED) for output in GOOD_STATUS]
        return Wanted(with_inertia({**stored, "conditions": with_conditions(existing, unknown, now)}, {}))

    conditions = {output: _union(spec, output) for output in GOOD_STATUS}
    conditions["Degraded"], clocks, due = apply_inertia(
        conditions["Degraded"], bad_for("Degraded", spec.inputs), stored, spec.inertia, now
    )
    status = {**stored, "conditions": with_conditions(existing, conditions.values(), now)}
    if conditions["Available"]["status"] == "True":
        status["versions"] = _with_version(stored.get("versions") or [], spec.version)
    if _unordered(stored.get("relatedObjects") or []) != _unordered(list(spec.related_objects)):
        status["relatedObjects"] = list(spec.related_objects)
    return Wanted(with_inertia(status, clocks), due)


def _union(spec: Spec, output: str) -> Condition:
    relevant, bad = relevant_to(output, spec.inputs), bad_for(output, spec.inputs)
    if bad:
        return condition(output, worst_status(output, bad), joined_reason(output, bad), joined_message(bad))
    if relevant:
        message = joined_message(relevant) or "All is well"
        return condition(output, GOOD_STATUS[output], Reason.AS_EXPECTED, message)
    message = _WITHOUT_INPUT[output].format(name=spec.name, version=spec.version)
    return condition(output, GOOD_STATUS[output], Reason.OPERATOR_AVAILABLE, message)


def _with_version(versions: list[Obj], version: str) -> list[Obj]:
    wanted = {"name": "operator", "version": version}
    updated = [wanted if entry["name"] == "operator" else entry for entry in versions]
    return updated if wanted in updated else [*updated, wanted]


def _unordered(entries: list[Obj]) -> list[list[tuple[str, str]]]:
    return sorted(sorted(entry.items()) for entry in entries)


def relevant_to(output: str, inputs: Iterable[InputCondition]) -> list[InputCondition]:
    relevant = [given for given in inputs if given.type.endswith(output)]
    if any((given.type, given.status) == (CATALOGS_AVAILABLE, "True") for given in relevant):
        return [given for given in relevant if given.type != CATALOGS_AVAILABLE or given.status == "True"]
    return relevant


def bad_for(output: str, inputs: Iterable[InputCondition]) -> list[InputCondition]:
    return [given for given in relevant_to(output, inputs) if given.status != GOOD_STATUS[output]]


def worst_status(output: str, bad: Sequence[InputCondition]) -> str:
    """A definite fault outweighs an unknown one."""
    faulty = OPPOSITE[GOOD_STATUS[output]]
    return faulty if any(given.status == faulty for given in bad) else "Unknown"


def joined_reason(output: str, inputs: Iterable[InputCondition]) -> str:
    parts = sorted(
        {given.type[: -len(output)] + (f"_{given.reason}" if given.reason else "") for given in inputs}
    )
    whole = "::".join(parts)
    if len(whole) <= MAX_REASON:
        return whole
    kept = _as_many_as_fit(
        [part[: MAX_REASON // 2] for part in parts], MAX_REASON - ROOM_FOR_COUNT, separator="::"
    )
    left_out = len(parts) - len(kept)
    return "::".join([*kept, f"And{left_out}More"] if left_out else kept)


def joined_message(inputs: Iterable[InputCondition]) -> str:
    lines_by_type: dict[str, dict[str, None]] = {}
    for given in sorted(inputs, key=lambda given: (given.type, given.message)):
        if given.message:
            lines = (f"{given.type}: {line}" for line in given.message.split("\n"))
            lines_by_type.setdefault(given.type, {}).update(dict.fromkeys(lines))
    groups = [list(lines) for lines in lines_by_type.values()]
    whole = "\n".join(line for group in groups for line in group)
    return whole if len(whole) <= MAX_MESSAGE else _shortened(groups)


def _shortened(groups: list[list[str]]) -> str:
    """Takes lines from each type in turn, so that a thousand failed copies do not hide one failed catalog."""
    in_turn = [
        (place, line[:MAX_LINE])
        for row in zip_longest(*groups)
        for place, line in enumerate(row)
        if line is not None
    ]
    count = len(_as_many_as_fit([line for _, line in in_turn], MAX_MESSAGE - ROOM_FOR_COUNT, separator="\n"))
    kept = [line for _, line in sorted(in_turn[:count], key=lambda entry: entry[0])]
    left_out = len(in_turn) - count
    return "\n".join([*kept, f"... and {left_out} more lines" if left_out else "... (shortened)"])


def _as_many_as_fit(parts: list[str], room: int, separator: str) -> list[str]:
    for count, part in enumerate(parts):
        room -= len(part) + len(separator)
        if room < 0:
            return parts[:count]
    return parts
