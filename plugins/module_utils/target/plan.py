"""Decide what to do with one ConfigMap. Pure."""

from __future__ import annotations

from dataclasses import replace

from ..engine.change import CREATED, DELETED, FAILED, UNCHANGED, UPDATED, Change
from ..engine.content import changed_keys
from ..engine.ownership import owner_labels, owning_module, refuse_foreign
from ..kube.resources import Obj, Ref, is_terminating, labels_of
from .quorum import Verdict

MODULE = "target_config"


def plan(ref: Ref, data: dict[str, str] | None, on_conflict: str, observed: Obj | None) -> Change:
    """`data` is None for a ConfigMap that should not exist."""
    if refusal := refuse_foreign(ref, observed, MODULE, on_conflict):
        return refusal
    if data is None:
        return Change(UNCHANGED if observed is None or is_terminating(observed) else DELETED, ref, observed)
    if observed is None:
        metadata = {"namespace": ref.namespace, "name": ref.name, "labels": owner_labels(MODULE)}
        return Change(CREATED, ref, after={"metadata": metadata, "data": data})
    if is_terminating(observed):
        return Change(FAILED, ref, observed, reason="Terminating", message="It is being deleted; run again once it is gone.")

    after = {key: value for key, value in observed.items() if key != "binaryData"}
    after.update(metadata={**observed["metadata"], "labels": {**labels_of(observed), **owner_labels(MODULE)}}, data=data)
    keys = changed_keys(observed, after)
    if not keys and is_ours(observed):
        return Change(UNCHANGED, ref, observed)
    if keys and observed.get("immutable"):
        return Change(FAILED, ref, observed, reason="Immutable", message="It is immutable; delete it, or use another name.")
    return Change(UPDATED, ref, observed, after, changed_keys=keys)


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
