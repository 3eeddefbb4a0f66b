"""Tells whether another controller maintains a condition, from the resource's managedFields."""

from __future__ import annotations

import json

from ..kube.resources import Obj, Ref
from .ownership import MANAGER
from .transitions import stored_conditions

_OUR_REASONS = ("AsExpected", "Error", "SynchronizationError")


def other_maintainer(ref: Ref, observed: Obj, type_: str) -> str:
    """The field manager, other than us or a person with kubectl, that wrote this condition; empty if there is none."""
    stored = next((condition for condition in stored_conditions(observed) if condition.get("type") == type_), None)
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
        if key in owned or (wrote_whole_list and (is_platform_resource(ref) or stored.get("reason") not in _OUR_REASONS)):
            return manager or "another controller"
    return ""


def is_platform_resource(ref: Ref) -> bool:
    """Whether one of OpenShift's own operators runs on it. They use the same condition types and reasons as we do."""
    return ref.resource.api_version.startswith("operator.openshift.io/") and ref.name == "cluster"
