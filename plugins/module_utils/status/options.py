"""The options of cluster_operator_status, checked and turned into the report that is to be published."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from datetime import datetime, timedelta
from difflib import get_close_matches
from typing import Any

from ..engine.durations import parse_duration
from ..engine.names import check_name, check_text, quoted
from ..engine.operator import OPERATOR_OPTION
from ..engine.ownership import ON_CONFLICT_OPTION
from ..engine.timestamps import parse_time
from ..kube.errors import InvalidInput
from ..kube.resources import Obj
from .ordering import parse_precise_time, precise_now
from .union import Reading

DEFAULT_VERSION = "OpenShift Independent Version"
MAX_RELATED_OBJECTS = 5000
_MAX_TEXT = 316  # Kubernetes' limit for a condition's type, and ample for a version or a name.
_CONDITION_FIELDS = ("type", "status", "reason", "message", "lastTransitionTime")
_OTHER_USUAL_FIELDS = ("lastUpdateTime", "lastProbeTime", "lastHeartbeatTime", "observedGeneration")

STATUS_OPTIONS = {
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "version": {"type": "str", "default": DEFAULT_VERSION},
    "conditions": {"type": "list", "elements": "dict", "default": []},
    "ignore_conditions": {"type": "list", "elements": "str", "default": []},
    "related_objects": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": {
            "group": {"type": "str", "default": ""},
            "resource": {"type": "str", "required": True},
            "namespace": {"type": "str"},
            "name": {"type": "str", "default": ""},
        },
    },
    "degraded_inertia": {"type": "raw"},
    "observed_at": {"type": "raw"},
    "if_api_missing": {"type": "str", "choices": ["skip", "fail"], "default": "skip"},
    "on_conflict": ON_CONFLICT_OPTION,
    "operator": OPERATOR_OPTION,
}


@dataclasses.dataclass(frozen=True)
class Report:
    name: str
    version: str = DEFAULT_VERSION
    readings: tuple[Reading, ...] = ()
    related_objects: tuple[Obj, ...] = ()
    inertia: timedelta = timedelta()
    unmanaged: bool = False
    on_conflict: str = "fail"
    observed_at: datetime = dataclasses.field(default_factory=precise_now)


def parse_report(options: Obj) -> Report:
    return Report(
        name=check_name("name", options["name"]),
        version=_short("version", options["version"].strip()) or DEFAULT_VERSION,
        readings=tuple(
            _given(f"conditions[{index}]", entry) for index, entry in enumerate(options["conditions"])
        ),
        related_objects=_related(options["related_objects"]),
        inertia=_inertia(options["degraded_inertia"]),
        on_conflict=options["on_conflict"],
        observed_at=_observed_at(options["observed_at"]),
    )


def reading_of(condition: Obj) -> Reading:
    """A condition from a cluster is taken as it comes: any status but the good one counts as bad."""
    type_, status, reason, message = (str(condition.get(key) or "") for key in _CONDITION_FIELDS[:4])
    return Reading(type_, status, reason, message, parse_time(condition.get("lastTransitionTime")))


def _given(field: str, condition: Obj) -> Reading:
    for key in condition.keys() - {*_CONDITION_FIELDS, *_OTHER_USUAL_FIELDS}:
        # Other kinds add fields of their own, so only a near miss is taken for a mistake.
        if meant := get_close_matches(key[:100].lower(), _CONDITION_FIELDS, n=1, cutoff=0.75):
            raise InvalidInput(
                f"{field}.{key[:80]}", f"is not a field of a condition. Did you mean {meant[0]}?"
            )
    for key in ("type", "status"):
        if condition.get(key) in (None, ""):
            raise InvalidInput(f"{field}.{key}", "is required.")
    _short(f"{field}.type", check_text(f"{field}.type", condition["type"]))
    for key in ("reason", "message"):
        check_text(f"{field}.{key}", condition.get(key) or "")
    status = str(condition["status"]).strip().capitalize()
    if status not in ("True", "False", "Unknown"):
        raise InvalidInput(
            f"{field}.status", f"{quoted(condition['status'])} is not one of True, False, Unknown."
        )
    reading = reading_of({**condition, "status": status})
    if condition.get("lastTransitionTime") and not reading.since:
        raise InvalidInput(f"{field}.lastTransitionTime", "must be a time such as 2024-06-01T12:00:00Z.")
    return reading


def _related(entries: Iterable[Obj]) -> tuple[Obj, ...]:
    unique = {}
    for index, entry in enumerate(entries):
        field = f"related_objects[{index}]"
        check_name(f"{field}.resource", entry["resource"])
        fields = {
            key: _short(f"{field}.{key}", value)
            for key, value in entry.items()
            if value or key != "namespace"
        }
        unique[tuple(fields.items())] = fields
    if len(unique) > MAX_RELATED_OBJECTS:
        raise InvalidInput(
            "related_objects", f"has {len(unique):,} entries; the limit is {MAX_RELATED_OBJECTS:,}."
        )
    return tuple(unique.values())


def _inertia(value: Any) -> timedelta:
    try:
        seconds = 0.0 if value in (None, "") else parse_duration(str(value).strip())
    except ValueError as error:
        raise InvalidInput("degraded_inertia", f"{error}; write it as 90s, 2m or 1h30m.") from None
    if seconds < 0:
        raise InvalidInput("degraded_inertia", "must not be negative.")
    return timedelta(seconds=seconds)


def _observed_at(value: Any) -> datetime:
    time = precise_now() if value is None else parse_precise_time(value)
    if time is None:
        raise InvalidInput("observed_at", "must be a time such as 2024-06-01T12:00:00Z.")
    return time


def _short(field: str, text: str) -> str:
    if len(text) > _MAX_TEXT:
        raise InvalidInput(field, f"is longer than {_MAX_TEXT} characters.")
    return text
