"""The writes: one that creates or adopts the ClusterOperator and then one to its status, or its deletion."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial

from .._engine.change import CREATED, DELETED, FAILED, SKIPPED, UNCHANGED, UPDATED, Change, Plan, decide
from .._engine.ownership import conflict, owner_labels, owning_module, refuse_foreign
from .._kube.reasons import Reason
from .._kube.resources import Obj, is_terminating, labels_of
from .metadata import CLUSTER_OPERATOR, MODULE, observed_at_of, with_observed_at
from .plan_conditions import wanted_status
from .spec import Spec


@dataclass(frozen=True)
class Snapshot:
    cluster_operator: Obj | None = None
    api_missing: bool = False
    claim: Change | None = None  # The outcome of creating or adopting it, if this run has tried that.


@dataclass(frozen=True)
class StatusPlan(Plan):
    planned_at: datetime = datetime.min


def plan(spec: Spec, snapshot: Snapshot, now: float) -> StatusPlan:
    at, observed, claim = datetime.fromtimestamp(now, timezone.utc), snapshot.cluster_operator, snapshot.claim
    planned = partial(StatusPlan, planned_at=at)
    if snapshot.api_missing:
        return planned([_without_api(spec)])
    if spec.absent:
        return planned([decide(partial(plan_removal, spec), observed)])
    if claim is None:
        change = decide(partial(plan_claim, spec, at), observed)
        if change.action != UNCHANGED:
            return planned([change], again_at=now if change.writes else None)
    elif claim.action in (FAILED, SKIPPED):
        return planned()
    just_claimed = claim is not None and claim.writes
    change = decide(partial(plan_status, spec, at, first_read=observed, just_claimed=just_claimed), observed)
    due = (
        wanted_status(spec, (observed or {}).get("status") or {}, at).degraded_after if spec.inertia else None
    )
    # A fault counts once it is older than the inertia, and its age is measured in whole seconds.
    return planned([change], next_run_at=due.timestamp() + 1 if due else None)


def plan_claim(spec: Spec, now: datetime, observed: Obj | None) -> Change:
    ref, labels = spec.ref, owner_labels(MODULE)
    if observed is None:
        # The server ignores the status of a new object. `status` and `subresource` are set only for the diff.
        created = {
            "metadata": {"name": ref.name, "labels": labels},
            "spec": {},
            "status": wanted_status(spec, {}, now).status,
        }
        return Change(CREATED, ref, after=created, subresource="status")
    if refusal := refuse_foreign(ref, observed, MODULE, spec.on_conflict):
        return refusal
    if owning_module(observed) == MODULE:
        return Change(UNCHANGED, ref, observed)
    metadata = {**observed["metadata"], "labels": {**labels_of(observed), **labels}}
    return Change(UPDATED, ref, observed, {**observed, "metadata": metadata}, reason=Reason.ADOPTED)


def plan_status(
    spec: Spec,
    now: datetime,
    observed: Obj | None,
    *,
    first_read: Obj | None = None,
    just_claimed: bool = False,
) -> Change:
    """After a claim the write is bookkeeping, so that the object is counted once."""
    ref = spec.ref
    if observed is None:
        return Change(
            FAILED, ref, reason=Reason.CONTENDED, message="It was deleted during the run; run again."
        )
    if refusal := refuse_foreign(ref, observed, MODULE, spec.on_conflict):
        return refusal
    stored = observed.get("status") or {}
    status = wanted_status(spec, stored, now).status
    if status == stored:
        return Change(UNCHANGED, ref, observed)
    if _is_superseded(spec, stored, first_read, now):
        return Change(
            SKIPPED,
            ref,
            observed,
            reason=Reason.SUPERSEDED,
            message="A run that started later has reported; its status stays.",
        )
    keys = _differences(stored, status)
    after = {**observed, "status": with_observed_at(status, spec.observed_at)}
    return Change(
        UPDATED, ref, observed, after, changed_keys=keys, subresource="status", bookkeeping=just_claimed
    )


def plan_removal(spec: Spec, observed: Obj | None) -> Change:
    ref = spec.ref
    if observed is None:
        return Change(UNCHANGED, ref)
    if owning_module(observed) != MODULE:
        # Not even with `adopt`: a mistyped name could be that of one of OpenShift's own operators.
        return conflict(
            ref, observed, spec.on_conflict, "Not created by us, so it is not deleted; check the name."
        )
    if is_terminating(observed):
        finalizers = ", ".join(observed["metadata"].get("finalizers") or ())
        return Change(
            SKIPPED, ref, observed, reason=Reason.TERMINATING, message=f"Its deletion waits for {finalizers}."
        )
    return Change(DELETED, ref, observed)


def _without_api(spec: Spec) -> Change:
    missing = f"The cluster has no ClusterOperator API ({CLUSTER_OPERATOR.api_version})"
    if spec.needs_api:
        message = f"{missing}; install its CRD, or set if_api_missing to skip."
        return Change(FAILED, spec.ref, reason=Reason.API_MISSING, message=message)
    if spec.absent:
        return Change(UNCHANGED, spec.ref)
    return Change(
        SKIPPED, spec.ref, reason=Reason.API_MISSING, message=f"{missing}, so no status was reported."
    )


def _is_superseded(spec: Spec, stored: Obj, first_read: Obj | None, now: datetime) -> bool:
    """Whether a run that began after this one wrote the stored status.

    A time in the future comes from a wrong clock, and must not block every run until then. But a time that
    was stored since `first_read` is believed, because `now` is not updated when a conflict is planned again.
    """
    theirs = observed_at_of(stored)
    if theirs is None or theirs <= spec.observed_at:
        return False
    return theirs <= now or (
        first_read is not None and theirs != observed_at_of(first_read.get("status") or {})
    )


def _differences(stored: Obj, wanted: Obj) -> tuple[str, ...]:
    """The types of the conditions that differ, then the other fields."""
    types = [entry["type"] for entry in wanted["conditions"] if entry not in (stored.get("conditions") or [])]
    return (*types, *sorted(key for key in wanted if key != "conditions" and wanted[key] != stored.get(key)))
