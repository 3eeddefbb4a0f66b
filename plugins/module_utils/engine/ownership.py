"""Which objects are ours, and what happens at one that is not."""

from __future__ import annotations

from ..kube.resources import Obj, Ref, labels_of
from .change import FAILED, SKIPPED, Change

PREFIX = "reconcile.kube/"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGER = "reconcile.kube"
MODULE_LABEL = PREFIX + "module"

ON_CONFLICT_OPTION = {"type": "str", "choices": ["fail", "skip", "adopt"], "default": "fail"}


def owner_labels(module: str) -> dict[str, str]:
    return {MANAGED_BY_LABEL: MANAGER, MODULE_LABEL: module}


def owner_selector(module: str) -> str:
    return f"{MODULE_LABEL}={module}"


def owning_module(obj: Obj) -> str:
    """The module of ours that owns the object; empty for someone else's."""
    labels = labels_of(obj)
    return labels.get(MODULE_LABEL, "") if labels.get(MANAGED_BY_LABEL) == MANAGER else ""


def refuse_foreign(ref: Ref, observed: Obj | None, module: str, on_conflict: str) -> Change | None:
    """The failed or skipped change for an object that `module` may not write; None where it may."""
    owner = owning_module(observed) if observed else module
    if owner == module or (not owner and on_conflict == "adopt"):
        return None
    if owner:
        return conflict(ref, observed, on_conflict, f"Owned by the module {owner}; use another name.")
    manager = labels_of(observed).get(MANAGED_BY_LABEL)
    whose = f"Managed by {manager}" if manager and manager != MANAGER else "Not created by us"
    return conflict(ref, observed, on_conflict, f"{whose}; remove it, or set on_conflict to adopt or skip.")


def conflict(ref: Ref, observed: Obj | None, on_conflict: str, message: str) -> Change:
    return Change(SKIPPED if on_conflict == "skip" else FAILED, ref, observed, reason="Conflict", message=message)
