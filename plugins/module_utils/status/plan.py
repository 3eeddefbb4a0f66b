"""The two writes: one that makes the ClusterOperator ours, then one to its status."""

from __future__ import annotations

from datetime import datetime

from ..engine.change import CREATED, FAILED, UNCHANGED, UPDATED, Change
from ..engine.ownership import owner_labels, owning_module, refuse_foreign
from ..kube.resources import Obj, Ref, Resource, labels_of
from .options import Report
from .wanted import wanted_status

MODULE = "cluster_operator_status"
CLUSTER_OPERATOR = Resource("config.openshift.io/v1", "ClusterOperator", "clusteroperators")


def ref_of(report: Report) -> Ref:
    return Ref(CLUSTER_OPERATOR, "", report.name)


def plan_claim(report: Report, now: datetime, observed: Obj | None) -> Change:
    ref, labels = ref_of(report), owner_labels(MODULE)
    if observed is None:
        # The server ignores the status of a new object. It is here for the diff, which shows it for that subresource alone.
        created = {"metadata": {"name": ref.name, "labels": labels}, "spec": {}, "status": wanted_status(report, {}, now).status}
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
    keys = _differences(stored, status)
    after = {**observed, "status": status}
    return Change(UPDATED, ref, observed, after, changed_keys=keys, subresource="status", bookkeeping=just_claimed)


def _differences(stored: Obj, wanted: Obj) -> tuple[str, ...]:
    """The types of the conditions that differ, then the other fields."""
    types = [entry["type"] for entry in wanted["conditions"] if entry not in (stored.get("conditions") or [])]
    return (*types, *sorted(key for key in wanted if key != "conditions" and wanted[key] != stored.get(key)))
