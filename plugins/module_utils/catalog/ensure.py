"""catalog_registry: vet, write, poll, wait, retire the old version, and report."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from ..engine.change import FAILED, SKIPPED, UNCHANGED, failed
from ..engine.entry import Run
from ..kube.errors import Failure
from ..kube.resources import POD, Obj
from . import marks
from .absent import remove
from .applying import apply_plans, fail
from .diagnosis import STARTING, timestamp
from .health import assess, olm_status
from .job import Job
from .model import REGISTRY_SERVER_ERROR
from .modes import AUTO, OLM, STANDALONE, Cluster, choose_mode, last_mode
from .observe import can_sleep_before_stop, look_for_olm, refresh
from .options import IMAGE_OPTIONS
from .pod import Settings
from .polling import plan_poll_record, poll
from .registry import Plan, plan_registry
from .results import catalog_entries, conditions
from .retrying import plan_retry
from .selection import Selection, select
from .sources import plan_sources
from .status import plan_status
from .takeover import drain_olm_pods, release_from_olm
from .vetting import Vetting
from .watching import judge, wait_until_settled


def ensure(run: Run) -> None:
    judged: list[Job] | None = None

    def finish(result: Obj) -> None:
        run.result["conditions"] = conditions(judged, result)

    run.result["catalogs"] = []
    run.finishers.append(finish)
    if run.options["state"] == "absent":
        remove(run)
        judged = []
        return
    selection = select(run)
    run.outcomes += selection.manifests.rejected
    _prepare(run, selection)
    _stop_at_conflicts(run, selection)
    release_from_olm(run, _active(selection.jobs))
    _reconcile(run, selection)
    _conclude(run, selection.jobs)
    run.result["catalogs"] = catalog_entries(selection.jobs, selection.manifests.rejected)
    if not any(job.scope.failure for job in selection.jobs):
        judged = selection.jobs


def _active(jobs: Sequence[Job]) -> list[Job]:
    return [job for job in jobs if not job.problem and not job.scope.failure]


def _prepare(run: Run, selection: Selection) -> None:
    options, jobs = run.options, _active(selection.jobs)
    known = {job: last_mode(job.catalog, job.scope) if options["mode"] == AUTO else options["mode"] for job in jobs}
    cluster = Cluster()
    if {"", STANDALONE} & set(known.values()):
        cluster = look_for_olm(run.client, has_crd=jobs[0].scope.has_crd)
    drain = set(known.values()) <= {OLM} or can_sleep_before_stop(run.client)
    settings = Settings(**{option: options[option] for option in (*IMAGE_OPTIONS, "startup_timeout")}, drain=drain)
    vetting = Vetting(selection.manifests, run.warnings)
    for job in jobs:
        job.settings, job.on_conflict = settings, options["on_conflict"]
        try:
            job.mode = choose_mode(known[job], cluster, has_crd=job.scope.has_crd)
            vetting.vet(job)
            if job.mode != OLM and job.scope.forbidden:
                raise Failure(REGISTRY_SERVER_ERROR, next(iter(job.scope.forbidden.values())).message)
        except Failure as failure:
            fail(run, job, job.catalog.problem or failure)


def _stop_at_conflicts(run: Run, selection: Selection) -> None:
    """A catalog that cannot have all its objects gets none. Each plan sees those before it, as two may want one name."""
    previews = {scope: scope.copy() for scope in selection.existing}
    use = selection.content_use()
    obstacles = {}
    for job in _active(selection.jobs):
        trial = replace(job, scope=previews[job.scope])
        changes = plan_sources(trial) + plan_registry(trial, use[job.scope]).changes
        if blocking := [change for change in changes if change.action in (FAILED, SKIPPED)]:
            obstacles[job] = blocking
        else:
            trial.scope.record(change for change in changes if change.writes)
    apply_plans(run, obstacles)


def _reconcile(run: Run, selection: Selection) -> None:
    options, jobs = run.options, selection.jobs
    complaints = {job: olm_status(job).get("message", "") for job in jobs}
    apply_plans(run, {job: plan_sources(job) for job in _active(jobs)})
    for job in jobs:
        job.earlier_olm_message = complaints[job] if job.written else ""
    waits = options["wait"] and not run.check_mode
    plans = _apply_registries(run, selection, jobs, assume_serving=options["wait"] and run.check_mode)

    deadline = time.monotonic() + options["wait_timeout"]
    poll(run, _active(jobs), deadline)
    plans.update(_apply_registries(run, selection, [job for job in jobs if job.new_digest]))
    for job in jobs:
        job.new_digest = False
    apply_plans(run, {job: plan_poll_record(job) for job in _active(jobs)})

    if not waits:
        judge(run, _active(jobs), may_connect=options["wait"])
    else:
        retries = {job: changes for job in _active(jobs) if (changes := plan_retry(job, time.time()))}
        apply_plans(run, retries)
        refresh(run.client, {(job.scope, POD) for job in retries})
        wait_until_settled(run, _active(jobs), deadline)
        retiring = [job for job in _active(jobs) if plans[job].held and not job.health.diagnosis]
        plans.update(_apply_registries(run, selection, retiring))
        refresh(run.client, {(job.scope, POD) for job in retiring})
        wait_until_settled(run, _active(retiring), deadline)
    words = "It stays while the old version is the only one that serves; a later run finishes this."
    held = (change for plan in plans.values() for change in plan.held if not change.bookkeeping)
    run.outcomes += [change.instead(SKIPPED, STARTING, words) for change in held if change.action != UNCHANGED]


def _apply_registries(run: Run, selection: Selection, jobs: Sequence[Job], *, assume_serving: bool = False) -> dict[Job, Plan]:
    use = selection.content_use() if jobs else {}
    plans = {job: plan_registry(job, use[job.scope], assume_serving=assume_serving) for job in _active(jobs)}
    changes = {job: plan.changes for job, plan in plans.items()}
    drain_olm_pods(run, changes)
    apply_plans(run, changes)
    return plans


def _conclude(run: Run, jobs: Sequence[Job]) -> None:
    """Reports what does not serve, and writes the statuses."""
    for job in jobs:
        found = job.health.diagnosis
        if job.scope.failure and not job.problem:
            fail(run, job, Failure(REGISTRY_SERVER_ERROR, job.scope.failure.message))
        elif job.problem:
            job.health = assess(job, time.time())  # An earlier version may still serve.
        elif found and found.certain and run.options["wait"] and not (run.check_mode and job.written):
            run.outcomes.append(failed(job.catalog.ref, Failure(found.reason, found.message)))
        elif found and found.certain:
            run.warnings.append(f"{job.catalog.ref}: {found.reason}: {found.message}")
    now = timestamp(time.time())
    ours = (job for job in jobs if job.keeps_status and not job.scope.failure)
    apply_plans(run, {job: [plan_status(job, now)] for job in ours if marks.is_marked(job.source) or not job.catalog.given})
