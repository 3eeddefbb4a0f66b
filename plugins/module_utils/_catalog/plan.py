"""The catalog's planner: a pure function from the spec, a snapshot and the time to what happens next.

Each function in the lists below looks at the snapshot and yields a `Step` for each catalog that needs it. A
round takes the first function that yields any, so all catalogs move together and share their reads. A run
never goes back in its list, so it does not fight another writer. The next run starts at the top and skips
what the cluster shows to be done, which is how a run that was killed is finished.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Callable

from .._kube.resources import CONFIG_MAP, DEPLOYMENT
from . import (
    plan_check,
    plan_cluster_catalogs,
    plan_poll,
    plan_registry,
    plan_removal,
    plan_sources,
    plan_status,
    plan_wait,
)
from .changes import annotate
from .comparing import admission_annotation
from .model import CATALOG_SOURCE, CLUSTER_SCOPE, OLM
from .snapshot import Snapshot
from .spec import Spec
from .step import Context, Step, StepPlan, fail, fail_unread

StepFunction = Callable[[Context], Iterable[Step]]


def refuse_invalid(at: Context) -> Iterator[Step]:
    """Reports the catalogs that resolve.py has refused, and those whose objects we may not list."""
    for registry in at.registries:
        forbidden = registry.namespace.forbidden
        if registry.problem:
            yield fail(registry, registry.problem)
        elif forbidden and registry.mode != OLM and not registry.namespace.failure:
            yield fail_unread(registry, next(iter(forbidden.values())))


def reject_manifests(at: Context) -> Iterator[Step]:
    if at.spec.manifests.rejected:
        yield Step(notices=at.spec.manifests.rejected)


ENSURE: Sequence[StepFunction] = (
    reject_manifests,
    refuse_invalid,
    plan_registry.preflight,
    plan_poll.remove_stale_poll_pods,
    plan_poll.start_trial,
    plan_poll.await_poll,
    plan_registry.move_to_stored_content,
    plan_sources.take_from_olm,
    plan_sources.write_sources,
    plan_sources.follow_admitted_content,
    plan_registry.write_registry,
    plan_poll.start_poll,
    plan_poll.await_poll,
    plan_registry.write_registry,  # Rolls the pod where the tag has moved.
    plan_poll.record_poll,
    plan_wait.cut_back_off,
    plan_wait.await_rollout,
    plan_poll.refuse_empty,
    plan_registry.write_registry,  # Retires the old version where the new one serves, and pins its tag.
    plan_wait.await_rollout,
    plan_registry.write_registry,  # Retires what had to wait for the pinned pod.
    plan_wait.await_rollout,
    plan_status.report_health,
    plan_status.write_status,
)
REMOVE: Sequence[StepFunction] = (
    reject_manifests,
    plan_removal.refuse_foreign_sources,
    plan_removal.protect_config_maps,
    plan_removal.delete_objects,
    plan_removal.clear_status,
    plan_removal.let_olm_finish,
    plan_removal.unprotect_config_maps,
    plan_removal.await_removal,
)
CHECK: Sequence[StepFunction] = (
    plan_check.report_unread,
    plan_check.judge_pods,
    plan_check.report_drift,
)
CLUSTER_CATALOGS: Sequence[StepFunction] = (plan_cluster_catalogs.write, plan_cluster_catalogs.await_catalogd)


def plan(spec: Spec, snapshot: Snapshot, now: float) -> StepPlan:
    if snapshot.resume_at is not None:
        return StepPlan(again_at=snapshot.resume_at, waiting_for=snapshot.waiting_for)
    at = Context(spec, snapshot, now)
    if records := list(_record_admission(at)):
        return StepPlan(again_at=now, position=snapshot.position).with_steps(records)
    for_sources = CHECK if spec.checking else REMOVE if spec.removing else ENSURE
    functions = CLUSTER_CATALOGS if CLUSTER_SCOPE in snapshot.namespaces else for_sources
    for position in range(snapshot.position, len(functions)):
        if steps := list(functions[position](at)):
            next_position = position if any(step.repeat for step in steps) else position + 1
            # The catalogs that can act do so first, so that no pause delays them.
            acting = [step for step in steps if not step.waiting_for]
            return StepPlan(again_at=now, position=next_position).with_steps(acting or steps)
    return StepPlan(next_run_at=plan_poll.next_poll_at(at) if functions is ENSURE else None)


def _record_admission(at: Context) -> Iterator[Step]:
    """Follows a write that a mutating webhook has changed, which later runs would take for drift."""
    for registry in at.registries:
        records = [
            annotate(outcome.ref, outcome.stored, annotation)
            for outcome in registry.outcomes
            if outcome.writes and outcome.after and outcome.stored and outcome.whole_answer
            if outcome.ref.resource in (DEPLOYMENT, CATALOG_SOURCE, CONFIG_MAP)
            if (annotation := admission_annotation(outcome.after, outcome.stored))
        ]
        if records:
            yield Step(registry, records)
