"""Conditions: as modules return them, as a status stores them, and who maintains a stored one."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import datetime

from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref
from .ownership import MANAGER
from .times import format_time

Condition = dict[str, str]


def condition(type_: str, status: bool | str, reason: str = "", message: str = "") -> Condition:
    """As upstream does, an empty reason or message is left out."""
    fields = {"type": type_, "status": str(status), "reason": reason, "message": message}
    return {key: value for key, value in fields.items() if value}


def stored_conditions(obj: Obj | None) -> list[Obj]:
    conditions = ((obj or {}).get("status") or {}).get("conditions")
    return [entry for entry in conditions if isinstance(entry, dict)] if isinstance(conditions, list) else []


def with_conditions(stored: Iterable[Obj], wanted: Iterable[Condition], now: datetime) -> list[Obj]:
    """Sets each wanted type in place, or appends it. lastTransitionTime moves only when the status does."""
    merged = list(stored)
    for condition in wanted:
        index = next((i for i, old in enumerate(merged) if old.get("type") == condition["type"]), len(merged))
        old = merged[index] if index < len(merged) else {}
        since = old.get("lastTransitionTime") if old.get("status") == condition["status"] else None
        if not since or any((old.get(key) or "") != condition.get(key, "") for key in ("reason", "message")):
            merged[index : index + 1] = [{**condition, "lastTransitionTime": since or format_time(now)}]
    return merged


_OUR_REASONS = (Reason.AS_EXPECTED, Reason.ERROR, Reason.SYNCHRONIZATION_ERROR)


def other_maintainer(ref: Ref, observed: Obj, type_: str) -> str:
    """The field manager that wrote this condition; empty for us, for a person with kubectl, or for nobody."""
    stored = next((entry for entry in stored_conditions(observed) if entry.get("type") == type_), None)
    if stored is None:
        return ""
    if not observed["metadata"].get("managedFields"):
        return "" if stored.get("reason") in _OUR_REASONS else "another controller"
    key = "k:" + json.dumps({"type": type_}, separators=(",", ":"))
    for entry in observed["metadata"]["managedFields"]:
        manager = entry.get("manager", "")
        owned = ((entry.get("fieldsV1") or {}).get("f:status") or {}).get("f:conditions")
        if owned is None or manager in (MANAGER, "oc") or manager.startswith("kubectl"):
            continue
        # If the CRD does not key conditions by type, the server records only who wrote the whole list last.
        wrote_whole_list = not owned
        if key in owned or (
            wrote_whole_list and (is_platform_resource(ref) or stored.get("reason") not in _OUR_REASONS)
        ):
            return manager or "another controller"
    return ""


def is_platform_resource(ref: Ref) -> bool:
    """Whether one of OpenShift's own operators runs on it. They use our condition types and reasons."""
    return ref.resource.api_version.startswith("operator.openshift.io/") and ref.name == "cluster"
