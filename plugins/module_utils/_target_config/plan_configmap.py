"""Decides what to do with one ConfigMap. Pure."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from .._engine.admission import Admission, must_resend
from .._engine.change import CREATED, DELETED, FAILED, SKIPPED, UNCHANGED, UPDATED, Change, changed_keys
from .._engine.names import first_few
from .._engine.ownership import conflict, controller_of, owner_of, owning_module, refuse_foreign
from .._etcd.revisions import REASON_KEY, VERSION_KEY, annotated
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, annotations_of, is_terminating, labels_of
from .metadata import LABELS, MODULE, is_managed
from .render import quoted_alike

Data = dict[str, str]


def plan_configmap(
    ref: Ref, data: Data | None, on_conflict: str, observed: Obj | None, annotations: Data | None = None
) -> Change:
    """`data` is None for a ConfigMap that should not exist."""
    if data is None:
        return _plan_deletion(ref, on_conflict, observed)
    if refusal := refuse_foreign(ref, observed, MODULE, on_conflict, _what_adoption_changes(data, observed)):
        return refusal
    if observed is None:
        metadata = {"namespace": ref.namespace, "name": ref.name, "labels": LABELS}
        after = annotated({"metadata": metadata, "data": data}, annotations)
        return Change(CREATED, ref, after=after, whole_answer=True)
    if is_terminating(observed):
        message = "It is being deleted; run again once it is gone."
        return Change(FAILED, ref, observed, reason=Reason.TERMINATING, message=message)

    keys = _drifted_keys(data, observed)
    if is_managed(observed) and not keys and (annotations or {}).items() <= annotations_of(observed).items():
        return Change(UNCHANGED, ref, observed)
    if keys and observed.get("immutable"):
        message = "It is immutable; delete it, or use another name."
        return Change(FAILED, ref, observed, reason=Reason.IMMUTABLE, message=message)
    after = Admission({"data": data}).to_send(_with_data(data, observed), observed, data_changes=bool(keys))
    change = Change(
        UPDATED, ref, observed, annotated(after, annotations), changed_keys=keys, whole_answer=True
    )
    renderings = (observed.get("data") or {}).keys() - {REASON_KEY, VERSION_KEY}
    if is_managed(observed) and (not renderings or not renderings.isdisjoint(data)):
        return change
    if on_conflict == "adopt":
        return replace(change, reason=Reason.ADOPTED, message=_what_adoption_changes(after["data"], observed))
    message = (
        f"It holds only keys that this task does not render ({first_few(sorted(renderings))}), so another "
        "task may keep it. List all its keys in one task, or set on_conflict to adopt to replace them."
    )
    return conflict(ref, observed, on_conflict, message)


def plan_admission_record(outcome: Change, data: Data, observed: Obj | None) -> Change:
    """Records what a webhook changed in the write `outcome`, unless someone has changed the data since."""
    if observed is None or changed_keys(outcome.current, observed):
        record = None
    else:
        record = Admission({"data": data}).record(
            replace(outcome, stored=observed), partial(_with_data, data)
        )
    return record or Change(UNCHANGED, outcome.ref, observed, bookkeeping=True)


def plan_owner_removal(ref: Ref, data: Data | None, observed: Obj | None) -> Change:
    """With an owner, the garbage collector could delete a gated ConfigMap without asking the gate."""
    if observed is None or not has_owners(observed):
        return Change(UNCHANGED, ref, observed)
    after = observed
    if data and must_resend(observed) and not _drifted_keys(data, observed):
        # Given the stored data, the webhook would change it a second time.
        after = _with_data(data, observed)
    metadata = {key: value for key, value in after["metadata"].items() if key != "ownerReferences"}
    message = "Its owner references are removed, so that only an open gate can delete it."
    return Change(UPDATED, ref, observed, {**after, "metadata": metadata}, message=message)


def has_owners(configmap: Obj | None) -> bool:
    return (
        configmap is not None and bool(configmap["metadata"].get("ownerReferences")) and is_managed(configmap)
    )


def _with_data(data: Data, observed: Obj) -> Obj:
    stored = observed.get("data") or {}
    return {
        **{key: value for key, value in observed.items() if key != "binaryData"},
        "metadata": {**observed["metadata"], "labels": {**labels_of(observed), **LABELS}},
        "data": {
            key: stored[key] if key in stored and quoted_alike(stored[key], text) else text
            for key, text in data.items()
        },
    }


def _drifted_keys(data: Data, observed: Obj) -> tuple[str, ...]:
    return changed_keys(observed, Admission({"data": data}).expected(_with_data(data, observed), observed))


def _plan_deletion(ref: Ref, on_conflict: str, observed: Obj | None) -> Change:
    if observed is None:
        return Change(UNCHANGED, ref)
    if is_terminating(observed):
        return Change(SKIPPED, ref, observed, reason=Reason.TERMINATING, message="Its deletion is under way.")
    if not is_managed(observed):
        whose = owner_of(observed) or owning_module(observed)
        origin = f"Managed by {whose}" if whose else "Not created by us"
        message = f"{origin}, so it stays. Check the name, or adopt it with state: present first."
        return conflict(ref, observed, on_conflict, message)
    if controller := controller_of(observed):
        return conflict(
            ref, observed, on_conflict, f"{controller} has become its controlling owner, so it stays."
        )
    return Change(DELETED, ref, observed)


def _what_adoption_changes(data: Data, observed: Obj | None) -> str:
    keys = changed_keys(observed, {"data": data})
    lost = [key for key in keys if key not in data]
    if not keys:
        return "Its data equals the rendering."
    return "Its data differs from the rendering" + (
        f", which lacks the keys {first_few(lost)}." if lost else "."
    )
