"""Folds many conditions, such as ``CatalogRegistryDegraded``, into one of a ClusterOperator's four.

The result depends on the set of inputs, never on their order, and its size is bounded.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest

GOOD_STATUS = {"Degraded": "False", "Progressing": "False", "Available": "True", "Upgradeable": "True"}
OPPOSITE = {"True": "False", "False": "True"}
# Each task or resource reports it for its own catalogs. One that serves is enough, because OpenShift raises a critical alert
# for anything but Available=True. The others show under Degraded or Progressing.
CATALOGS_AVAILABLE = "CatalogRegistryAvailable"

MAX_MESSAGE = 4096
MAX_LINE = 1024
MAX_REASON = 1024
ROOM_FOR_COUNT = 32


@dataclass(frozen=True)
class Reading:
    """One input condition. ``since`` is its ``lastTransitionTime``, if it came with one."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    since: datetime | None = None


def relevant_to(output: str, readings: Iterable[Reading]) -> list[Reading]:
    relevant = [reading for reading in readings if reading.type.endswith(output)]
    if any((reading.type, reading.status) == (CATALOGS_AVAILABLE, "True") for reading in relevant):
        return [
            reading for reading in relevant if reading.type != CATALOGS_AVAILABLE or reading.status == "True"
        ]
    return relevant


def bad_for(output: str, readings: Iterable[Reading]) -> list[Reading]:
    return [reading for reading in relevant_to(output, readings) if reading.status != GOOD_STATUS[output]]


def worst_status(output: str, bad: Sequence[Reading]) -> str:
    """A definite fault outweighs an unknown one."""
    faulty = OPPOSITE[GOOD_STATUS[output]]
    return faulty if any(reading.status == faulty for reading in bad) else "Unknown"


def joined_reason(output: str, readings: Iterable[Reading]) -> str:
    parts = sorted(
        {
            reading.type[: -len(output)] + (f"_{reading.reason}" if reading.reason else "")
            for reading in readings
        }
    )
    whole = "::".join(parts)
    if len(whole) <= MAX_REASON:
        return whole
    kept = _as_many_as_fit(
        [part[: MAX_REASON // 2] for part in parts], MAX_REASON - ROOM_FOR_COUNT, separator="::"
    )
    left_out = len(parts) - len(kept)
    return "::".join([*kept, f"And{left_out}More"] if left_out else kept)


def joined_message(readings: Iterable[Reading]) -> str:
    lines_by_type: dict[str, dict[str, None]] = {}
    for reading in sorted(readings, key=lambda reading: (reading.type, reading.message)):
        if reading.message:
            lines = (f"{reading.type}: {line}" for line in reading.message.split("\n"))
            lines_by_type.setdefault(reading.type, {}).update(dict.fromkeys(lines))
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
