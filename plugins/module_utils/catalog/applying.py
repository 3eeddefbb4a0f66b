"""Applies many catalogs' plans at once, and tells each job what came of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..engine.change import FAILED, SKIPPED, Change, failed
from ..engine.entry import Run
from ..kube.errors import Failure
from ..kube.resources import CONFIG_MAP, DEPLOYMENT, Ref
from .converge import note_admission
from .job import Job
from .model import CATALOG_SOURCE, CONFIG_MAP_ERROR, REGISTRY_SERVER_ERROR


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
            if outcome.action in (FAILED, SKIPPED):
                job.problem = job.problem or Failure(outcome.reason, f"{outcome.ref}: {outcome.message}")
            elif outcome.ref.resource in (DEPLOYMENT, CATALOG_SOURCE) and (note := note_admission(outcome)):
                notes.setdefault(job, []).append(note)
    apply_plans(run, notes)


def _with_catalog_reason(outcome: Change) -> Change:
    if outcome.action != FAILED or outcome.reason == "Conflict":
        return outcome
    return replace(outcome, reason=CONFIG_MAP_ERROR if outcome.ref.resource == CONFIG_MAP else REGISTRY_SERVER_ERROR)


def fail(run: Run, job: Job, failure: Failure) -> None:
    job.problem = failure
    run.outcomes.append(failed(job.catalog.ref, failure))
