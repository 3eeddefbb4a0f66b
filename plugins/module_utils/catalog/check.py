"""catalog_registry_info: what a run would have to change, what the pod says, and if asked what the registry serves."""

from __future__ import annotations

import time
from functools import cache

from ..engine.change import CREATED, DELETED, UNCHANGED, Change
from ..engine.entry import Run
from ..engine.parallel import parallel
from ..engine.wording import first_few
from ..kube.errors import Failure
from ..kube.resources import CONFIG_MAP, Obj
from . import marks
from .comparing import alike
from .health.assessing import assess
from .health.diagnosis import CRASH_LOOPING, DRIFTED, OBJECT_MISSING, STALE_CONTENT, STARTING, Diagnosis
from .health.rollout import our_rollout, served_content, was_edited
from .health.waiting import judge
from .job import Health, Job
from .model import CONFIG_MAP_ERROR, REPLICA_SET
from .modes import AUTO, OLM, STANDALONE, last_mode
from .planning.config_maps import ContentUse
from .planning.converge import is_kept
from .planning.registry import plan_registry
from .planning.sources import plan_sources
from .planning.supporting import supporting_objects
from .results import catalog_entries, conditions
from .selection import select
from .vetting import Vetting


def check(run: Run) -> None:
    judged: list[Job] | None = None
    unwell: list[Obj] = []
    run.result.update(healthy=False, catalogs=[])
    run.finishers.append(lambda result: run.result.update(conditions=conditions(judged, result, unwell=unwell)))
    selection = select(run)
    jobs, vetting = selection.jobs, Vetting(selection.manifests, run.warnings, cache(run.client.version))
    run.warnings += selection.empty_warnings
    for job in jobs:
        _prepare(run, job, vetting)
    judge(run, [job for job in jobs if not job.catalog.problem and not job.scope.failure])
    use = selection.content_use()
    for job in jobs:
        if job.problem:
            _reword_content_problem(job)
            if job.catalog.problem:
                job.health = Health(answering=assess(job, time.time()).answering)  # An earlier version may still serve.
        elif drift := _drift(job, use[job.scope]):
            pod = job.health.diagnosis
            also = f" Also {pod.reason}: {pod.message}" if pod and pod.reason not in (STARTING, OBJECT_MISSING, DRIFTED) else ""
            job.health = job.health._replace(diagnosis=drift._replace(message=drift.message + also))
    if run.options["query"]:
        from .health.query import add_packages  # Late, since only this option needs gRPC and port-forwarding.

        run.progress.start("querying catalogs")
        parallel(lambda job: add_packages(run, job), jobs, run.client.connection.concurrency)
    for job in jobs:
        if not job.problem and not job.health.diagnosis:
            job.problem = _unread_objects(job)
    catalogs = catalog_entries(jobs, selection.manifests.rejected)
    judged = jobs or None
    unwell += [entry for entry in catalogs if not entry["healthy"] and entry["reason"] != STARTING]
    healthy = sum(entry["healthy"] for entry in catalogs)
    # A mistyped selector, or a namespace that has lost its catalogs, must not pass for health.
    words = f"{healthy} of {len(catalogs)} catalogs are healthy." if catalogs else "No catalog was selected, so none is healthy."
    run.result.update(healthy=0 < healthy == len(catalogs), catalogs=catalogs, msg=words)


def _prepare(run: Run, job: Job, vetting: Vetting) -> None:
    scope, asked = job.scope, run.options["mode"]
    # A CatalogSource that shows no sign of us is OLM's to run, so this needs no right to look for OLM.
    job.mode = asked if asked != AUTO else last_mode(job.catalog, scope) or (OLM if job.source else STANDALONE)
    job.settings, job.on_conflict = job.settings_from(run.options, remembering=True), "adopt"
    if unread := scope.failure or (scope.forbidden.get(REPLICA_SET) if job.runs_here else None):
        job.problem = scope.failure = unread
        run.failures.append(unread)
        return
    if job.runs_here and scope.forbidden:
        kinds = ", ".join(sorted(resource.plural for resource in scope.forbidden))
        run.warnings.append(f"Not checked in {scope.name}, for lack of the right to list them: {kinds}.")
    try:
        vetting.vet(job)
    except Failure as failure:
        job.problem = Failure(OBJECT_MISSING, failure.message) if scope.namespace is None and not job.catalog.problem else failure


def _unread_objects(job: Job) -> Failure | None:
    """A registry is not called healthy unless every object that it needs has been seen."""
    needed = supporting_objects(job.catalog, []) if job.runs_here else {}
    return next((job.scope.forbidden[ref.resource] for ref in needed if ref.resource in job.scope.forbidden), None)


def _reword_content_problem(job: Job) -> None:
    problem, pod = job.problem, job.health.diagnosis
    if problem is None or problem.reason != CONFIG_MAP_ERROR:
        return
    if job.scope.get(job.catalog.content) is None and job.content is None:
        job.problem = Failure(OBJECT_MISSING, problem.message)
    elif pod and pod.reason == CRASH_LOOPING:
        job.problem = Failure(CRASH_LOOPING, f"{problem.message} {pod.message}")


def _drift(job: Job, use: ContentUse) -> Diagnosis | None:
    catalog, scope = job.catalog, job.scope
    changes = [change for change in plan_sources(job) + plan_registry(job, use).changes if _is_drift(job, change)]
    deployment = scope.get(catalog.deployment) if job.runs_here else None
    if missing := [f"{change.ref} is missing." for change in changes if change.action == CREATED]:
        return Diagnosis(OBJECT_MISSING, first_few(missing, " "))
    if catalog.config_map and served_content(deployment) not in ("", job.content_digest):
        return Diagnosis(STALE_CONTENT, f"The registry does not serve the current content of {catalog.content}.")
    if was_edited(our_rollout(catalog, scope, deployment)):
        return Diagnosis(DRIFTED, "The image of the running pod has been edited.")
    return Diagnosis(DRIFTED, first_few([_describe(change) for change in changes], " ")) if changes else None


def _is_drift(job: Job, change: Change) -> bool:
    """Of a ConfigMap or CatalogSource that someone else applied, only the content counts."""
    if change.action == UNCHANGED or change.bookkeeping or is_kept(change) or change.ref.resource in job.scope.forbidden:
        return False
    if change.before and change.ref in (job.catalog.ref, job.catalog.content) and not marks.is_marked(change.before):
        if change.ref.resource == CONFIG_MAP:
            return bool(change.changed_keys)
        return change.after is not None and not alike(change.after["spec"], change.before["spec"])
    return True


def _describe(change: Change) -> str:
    if change.action == DELETED:
        return f"{change.ref} is left over."
    if not change.writes:
        return f"{change.ref}: {change.message}"
    return f"{change.ref} differs in {', '.join(change.changed_keys) or 'its metadata'}."
