"""The options of cluster_operator_status, checked and turned into frozen values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from .._engine.names import check_name, check_text, quoted
from .._engine.operator import OPERATOR_OPTION
from .._engine.ownership import ON_CONFLICT_OPTION
from .._engine.run import NARROWS
from .._engine.times import parse_duration, parse_time
from .._kube.errors import InvalidInput
from .._kube.resources import Obj, Ref
from .metadata import CLUSTER_OPERATOR

_EPOCH = datetime.fromtimestamp(0, timezone.utc)
# The four conditions of a ClusterOperator, and the status that each has when all is well.
GOOD_STATUS = {"Degraded": "False", "Progressing": "False", "Available": "True", "Upgradeable": "True"}
DEFAULT_VERSION = "OpenShift Independent Version"
MAX_RELATED_OBJECTS = 5000
_MAX_TEXT = 316  # Kubernetes' limit for a condition's type, and ample for a version or a name.
_CONDITION_FIELDS = ("type", "status", "reason", "message", "lastTransitionTime")
_OTHER_USUAL_FIELDS = ("lastUpdateTime", "lastProbeTime", "lastHeartbeatTime", "observedGeneration")

STATUS_OPTIONS = {
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "version": {"type": "str", "default": DEFAULT_VERSION},
    "conditions": {"type": "list", "elements": "dict", "default": [], **NARROWS},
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


@dataclass(frozen=True)
class InputCondition:
    """`since` is the condition's lastTransitionTime, if it came with one."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    since: datetime | None = None


@dataclass(frozen=True)
class Spec:
    name: str
    version: str = DEFAULT_VERSION
    inputs: tuple[InputCondition, ...] = ()
    related_objects: tuple[Obj, ...] = ()
    inertia: timedelta = timedelta()
    unmanaged: bool = False
    absent: bool = False
    ignored_types: tuple[str, ...] = ()
    on_conflict: str = "fail"
    needs_api: bool = False
    observed_at: datetime = _EPOCH

    @property
    def ref(self) -> Ref:
        return Ref(CLUSTER_OPERATOR, "", self.name)

    @property
    def unused_types(self) -> list[str]:
        """The types of the inputs, such as Ready, that feed none of the four conditions."""
        return sorted({given.type for given in self.inputs if not given.type.endswith(tuple(GOOD_STATUS))})

    def with_inputs(self, inputs: Iterable[InputCondition]) -> Spec:
        """Adds those inputs that `ignore_conditions` does not match."""
        globs = self.ignored_types
        counted = (given for given in inputs if not any(fnmatchcase(given.type, glob) for glob in globs))
        return replace(self, inputs=(*self.inputs, *counted))


def parse_spec(options: Obj, started: datetime) -> Spec:
    spec = Spec(
        name=check_name("name", options["name"]),
        version=_short("version", options["version"].strip()) or DEFAULT_VERSION,
        related_objects=_related(options["related_objects"]),
        inertia=_inertia(options["degraded_inertia"]),
        absent=options["state"] == "absent",
        ignored_types=tuple(options["ignore_conditions"]),
        on_conflict=options["on_conflict"],
        needs_api=options["if_api_missing"] == "fail",
        observed_at=_observed_at(options["observed_at"], started),
    )
    inputs = [_checked(f"conditions[{index}]", entry) for index, entry in enumerate(options["conditions"])]
    if not spec.absent:
        spec = spec.with_inputs(inputs)
        _refuse_misspelt_types(spec.unused_types)
    return spec


def input_condition(condition: Obj) -> InputCondition:
    """Checks nothing, so it also suits a condition from a cluster. An odd status counts as a bad one."""
    type_, status, reason, message = (str(condition.get(key) or "") for key in _CONDITION_FIELDS[:4])
    return InputCondition(type_, status, reason, message, parse_time(condition.get("lastTransitionTime")))


def _checked(field: str, condition: Obj) -> InputCondition:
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
    given = input_condition({**condition, "status": status})
    if condition.get("lastTransitionTime") and not given.since:
        raise InvalidInput(f"{field}.lastTransitionTime", "must be a time such as 2024-06-01T12:00:00Z.")
    return given


def _refuse_misspelt_types(unused: Iterable[str]) -> None:
    """A type such as SyncDegarded would be left out as Ready is, and so would hide a fault."""
    for type_ in unused:
        for output in GOOD_STATUS:
            endings = [type_.lower()[-len(output) - slack :] for slack in (-1, 0, 1)]
            if get_close_matches(output.lower(), endings, cutoff=0.85) and not type_.endswith("Unavailable"):
                advice = f"End it in {output}, or list it in ignore_conditions."
                raise InvalidInput("conditions", f"the type {quoted(type_)} would not count. {advice}")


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


def _observed_at(value: Any, default: datetime) -> datetime:
    time = default if value is None else parse_time(value)
    if time is None:
        raise InvalidInput("observed_at", "must be a time such as 2024-06-01T12:00:00Z.")
    return time


def _short(field: str, text: str) -> str:
    if len(text) > _MAX_TEXT:
        raise InvalidInput(field, f"is longer than {_MAX_TEXT} characters.")
    return text
