"""Applies many catalogs' plans at once, and tells each job what came of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..engine.change import FAILED, Change, failed
from ..engine.entry import Run
from ..kube.errors import Failure
from ..kube.resources import CONFIG_MAP, DEPLOYMENT, Ref
from .job import Job
from .model import CATALOG_SOURCE, CONFIG_MAP_ERROR, REGISTRY_SERVER_ERROR
from .planning.admission import note_admission
from .planning.converge import is_obstacle


def apply_plans(run: Run, plans: Mapping[Job, Sequence[Change]]) -> None:
    """A ConfigMap that catalogs share is written once. A second write to an object is not reported again."""
    unique: dict[Ref, Change] = {}
    for job, changes in plans.items():
        for change in changes:
            unique.setdefault(change.ref, replace(change, bookkeeping=True) if change.ref in job.written else change)
    if not unique:
        return
    first = len(run.outcomes)
    try:
        outcomes = dict(zip(unique, map(_with_catalog_reason, run.apply(list(unique.values())))))
    finally:
        run.outcomes[first:] = map(_with_catalog_reason, run.outcomes[first:])
    notes: dict[Job, list[Change]] = {}
    for job, changes in plans.items():
        own = [outcomes[change.ref] for change in changes]
        job.scope.record(own)
        job.written.update(outcome.ref for outcome in own if outcome.writes and not outcome.bookkeeping)
        for outcome in own:
            if is_obstacle(outcome):
                job.problem = job.problem or Failure(outcome.reason, f"{outcome.ref}: {outcome.message}")
            elif outcome.ref.resource in (DEPLOYMENT, CATALOG_SOURCE, CONFIG_MAP) and (note := note_admission(outcome)):
                notes.setdefault(job, []).append(note)
    apply_plans(run, notes)


def _with_catalog_reason(outcome: Change) -> Change:
    """A catalog fails with one of OLM's reasons. The request's own, such as Forbidden, becomes the `cause`."""
    if outcome.action != FAILED or outcome.reason == "Conflict":
        return outcome
    reason = CONFIG_MAP_ERROR if outcome.ref.resource == CONFIG_MAP else REGISTRY_SERVER_ERROR
    return replace(outcome, reason=reason, cause="" if outcome.reason == REGISTRY_SERVER_ERROR else outcome.reason)


def fail(run: Run, job: Job, failure: Failure) -> None:
    job.problem = failure
    run.outcomes.append(failed(job.catalog.ref, failure))


def fail_unread(run: Run, job: Job, failure: Failure) -> None:
    """For a read that failed."""
    job.problem = Failure(REGISTRY_SERVER_ERROR, failure.message)
    run.outcomes.append(_with_catalog_reason(failed(job.catalog.ref, failure)))
