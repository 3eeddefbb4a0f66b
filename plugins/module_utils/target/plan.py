"""Decide what to do with one ConfigMap. Pure."""

from __future__ import annotations

from dataclasses import replace

from ..engine.change import CREATED, DELETED, FAILED, UNCHANGED, UPDATED, Change
from ..engine.content import changed_keys
from ..engine.ownership import conflict, controller_of, owner_labels, owner_of, owning_module, refuse_foreign
from ..engine.wording import first_few
from ..kube.resources import Obj, Ref, is_terminating, labels_of
from .admission import is_as_admitted, without_note
from .quorum import Verdict
from .quoting import quoted_alike

MODULE = "target_config"
REASON_KEY, VERSION_KEY = "forceRedeploymentReason", "version"


def plan(ref: Ref, data: dict[str, str] | None, on_conflict: str, observed: Obj | None) -> Change:
    """`data` is None for a ConfigMap that should not exist."""
    if data is None:
        return _plan_deletion(ref, on_conflict, observed)
    if refusal := refuse_foreign(ref, observed, MODULE, on_conflict, _what_adoption_changes(data, observed)):
        return refusal
    if observed is None:
        metadata = {"namespace": ref.namespace, "name": ref.name, "labels": owner_labels(MODULE)}
        return Change(CREATED, ref, after={"metadata": metadata, "data": data}, whole_answer=True)
    if is_terminating(observed):
        return Change(FAILED, ref, observed, reason="Terminating", message="It is being deleted; run again once it is gone.")

    stored = observed.get("data") or {}
    data = {key: stored[key] if key in stored and quoted_alike(stored[key], text) else text for key, text in data.items()}
    after = {key: value for key, value in observed.items() if key != "binaryData"}
    metadata = {**without_note(observed["metadata"]), "labels": {**labels_of(observed), **owner_labels(MODULE)}}
    after.update(metadata=metadata, data=data)
    keys = changed_keys(observed, after)
    if is_ours(observed) and (not keys or is_as_admitted(observed, data)):
        return Change(UNCHANGED, ref, observed)
    if keys and observed.get("immutable"):
        return Change(FAILED, ref, observed, reason="Immutable", message="It is immutable; delete it, or use another name.")
    change = Change(UPDATED, ref, observed, after, changed_keys=keys, whole_answer=True)
    renderings = (observed.get("data") or {}).keys() - {REASON_KEY, VERSION_KEY}
    if is_ours(observed) and (not renderings or not renderings.isdisjoint(data)):
        return change
    if on_conflict == "adopt":
        return replace(change, reason="Adopted", message=_what_adoption_changes(data, observed))
    message = (
        f"It holds only keys that this task does not render ({first_few(sorted(renderings))}), so another task may keep it. "
        "List all its keys in one task, or set on_conflict to adopt to replace them."
    )
    return conflict(ref, observed, on_conflict, message)


def _plan_deletion(ref: Ref, on_conflict: str, observed: Obj | None) -> Change:
    if observed is None or is_terminating(observed):
        return Change(UNCHANGED, ref, observed)
    if not is_ours(observed):
        whose = owner_of(observed) or owning_module(observed)
        origin = f"Managed by {whose}" if whose else "Not created by us"
        return conflict(
            ref, observed, on_conflict, f"{origin}, so it stays. Check the name, or adopt it with state: present first."
        )
    if controller := controller_of(observed):
        return conflict(ref, observed, on_conflict, f"{controller} has become its controlling owner, so it stays.")
    return Change(DELETED, ref, observed)


def _what_adoption_changes(data: dict[str, str], observed: Obj | None) -> str:
    keys = changed_keys(observed, {"data": data})
    lost = [key for key in keys if key not in data]
    if not keys:
        return "Its data equals the rendering."
    return "Its data differs from the rendering" + (f", which lacks the keys {first_few(lost)}." if lost else ".")


def unless_overtaken(change: Change, first_read: Obj | None) -> Change:
    """Data that appeared since the run began may be a later run's, and ours would put the older content back."""
    keys = set(changed_keys(first_read, change.before)) if change.before else set()
    if not (keys & change.after["data"].keys() if change.after else keys):
        return change
    return change.instead(FAILED, "Contended", "Its data changed during this run, and may be newer than ours; run again.")


def through_gate(change: Change, verdict: Verdict) -> Change:
    """The change itself, or its refusal, which still says which keys differ."""
    if verdict.safe:
        return change
    return replace(change.instead(FAILED, "QuorumUnsafe", verdict.message), changed_keys=change.changed_keys)


def plan_release(ref: Ref, quietly: bool, observed: Obj | None) -> Change:
    """Take the owner references off a gated ConfigMap: the garbage collector would delete it without asking the gate."""
    if observed is None or not has_owners(observed):
        return Change(UNCHANGED, ref, observed, bookkeeping=True)
    metadata = {key: value for key, value in observed["metadata"].items() if key != "ownerReferences"}
    message = "Its owner references are removed, so that only an open gate can delete it."
    return Change(UPDATED, ref, observed, {**observed, "metadata": metadata}, message=message, bookkeeping=quietly)


def is_ours(configmap: Obj) -> bool:
    return owning_module(configmap) == MODULE


def has_owners(configmap: Obj) -> bool:
    return is_ours(configmap) and bool(configmap["metadata"].get("ownerReferences"))
