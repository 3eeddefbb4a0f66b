"""The writes: one that makes the ClusterOperator ours and one to its status, or its deletion."""

from __future__ import annotations

from datetime import datetime

from ..engine.change import CREATED, DELETED, FAILED, SKIPPED, UNCHANGED, UPDATED, Change
from ..engine.ownership import conflict, owner_labels, owning_module, refuse_foreign
from ..kube.resources import Obj, Ref, Resource, is_terminating, labels_of
from .options import Report
from .ordering import is_superseded, stamped
from .wanted import wanted_status

MODULE = "cluster_operator_status"
SUPERSEDED = "Superseded"
CLUSTER_OPERATOR = Resource("config.openshift.io/v1", "ClusterOperator", "clusteroperators")


def ref_of(report: Report) -> Ref:
    return Ref(CLUSTER_OPERATOR, "", report.name)


def plan_claim(report: Report, now: datetime, observed: Obj | None) -> Change:
    ref, labels = ref_of(report), owner_labels(MODULE)
    if observed is None:
        # The server ignores the status of a new object. It is here for the diff, which shows it for that subresource alone.
        created = {
            "metadata": {"name": ref.name, "labels": labels},
            "spec": {},
            "status": wanted_status(report, {}, now).status,
        }
        return Change(CREATED, ref, after=created, subresource="status")
    if refusal := refuse_foreign(ref, observed, MODULE, report.on_conflict):
        return refusal
    if owning_module(observed) == MODULE:
        return Change(UNCHANGED, ref, observed)
    metadata = {**observed["metadata"], "labels": {**labels_of(observed), **labels}}
    return Change(UPDATED, ref, observed, {**observed, "metadata": metadata}, reason="Adopted")


def plan_status(report: Report, now: datetime, observed: Obj | None, *, just_claimed: bool = False) -> Change:
    """After a claim the write is bookkeeping, so that the object is counted once."""
    ref = ref_of(report)
    if observed is None:
        return Change(FAILED, ref, reason="Contended", message="It was deleted during the run; run again.")
    if refusal := refuse_foreign(ref, observed, MODULE, report.on_conflict):
        return refusal
    stored = observed.get("status") or {}
    status = wanted_status(report, stored, now).status
    if status == stored:
        return Change(UNCHANGED, ref, observed)
    if is_superseded(stored, report.observed_at):
        return Change(
            SKIPPED,
            ref,
            observed,
            reason=SUPERSEDED,
            message="A run that started later has reported; its status stays.",
        )
    keys = _differences(stored, status)
    after = {**observed, "status": stamped(status, report.observed_at)}
    return Change(
        UPDATED, ref, observed, after, changed_keys=keys, subresource="status", bookkeeping=just_claimed
    )


def plan_removal(report: Report, observed: Obj | None) -> Change:
    ref = ref_of(report)
    if observed is None:
        return Change(UNCHANGED, ref)
    if owning_module(observed) != MODULE:
        # Not even with `adopt`: a mistyped name could be that of one of OpenShift's own operators.
        return conflict(
            ref, observed, report.on_conflict, "Not created by us, so it is not deleted; check the name."
        )
    if is_terminating(observed):
        finalizers = ", ".join(observed["metadata"].get("finalizers") or ())
        return Change(
            SKIPPED, ref, observed, reason="Terminating", message=f"Its deletion waits for {finalizers}."
        )
    return Change(DELETED, ref, observed)


def _differences(stored: Obj, wanted: Obj) -> tuple[str, ...]:
    """The types of the conditions that differ, then the other fields."""
    types = [entry["type"] for entry in wanted["conditions"] if entry not in (stored.get("conditions") or [])]
    return (*types, *sorted(key for key in wanted if key != "conditions" and wanted[key] != stored.get(key)))
