"""catalog_registry: vet, write, poll, wait, retire the old version, and report."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from ..engine.change import SKIPPED, failed
from ..engine.entry import Run
from ..engine.parallel import together
from ..kube.errors import Failure
from ..kube.resources import POD, Obj
from . import marks
from .applying import apply_plans, fail, fail_unread
from .clock import timestamp
from .health.assessing import assess, olm_status
from .health.diagnosis import STARTING
from .health.waiting import judge, wait_until_settled
from .job import Job
from .modes import AUTO, BESIDE_OLM, OLM, STANDALONE, OlmPresence, choose_mode, last_mode
from .observe import can_sleep_before_stop, look_for_olm, refresh
from .overlap import apply_registries, apply_sources
from .planning.converge import is_obstacle
from .planning.registry import Plan, plan_registry
from .planning.retrying import plan_retry
from .planning.sources import content_digest, plan_sources
from .planning.status import plan_status
from .results import catalog_entries, conditions
from .selection import Selection, select
from .vetting import Vetting


def ensure(run: Run) -> None:
    judged: list[Job] | None = None

    def finish(result: Obj) -> None:
        run.result["conditions"] = conditions(judged, result)

    run.result["catalogs"] = []
    run.finishers.append(finish)
    if run.options["state"] == "absent":
        from .absent import remove  # Like the other late imports here, it is loaded only by a run that needs it.

        remove(run)
        judged = []
        return
    selection = select(run)
    run.outcomes += selection.manifests.rejected
    _prepare(run, selection)
    _reconcile(run, selection)
    _conclude(run, selection.jobs)
    run.result["catalogs"] = catalog_entries(selection.jobs, selection.manifests.rejected)
    run.warnings += selection.empty_warnings
    judged = selection.jobs or None


def _active(jobs: Sequence[Job]) -> list[Job]:
    return [job for job in jobs if not job.problem and not job.scope.failure]


def _prepare(run: Run, selection: Selection) -> None:
    options, jobs = run.options, _active(selection.jobs)
    known = {job: last_mode(job.catalog, job.scope) if options["mode"] == AUTO else options["mode"] for job in jobs}
    modes, version = set(known.values()), cache(run.client.version)
    olm, drain = together(
        lambda: look_for_olm(run.client, has_crd=jobs[0].scope.has_crd) if {"", STANDALONE} & modes else OlmPresence(),
        lambda: modes <= {OLM} or can_sleep_before_stop(version()),
    )
    # A run that only repairs must not move a registry from the user's mirror back to the default image.
    repairing = options["src"] is None and options["definition"] is None
    vetting = Vetting(selection.manifests, run.warnings, version)
    for job in jobs:
        job.settings = job.settings_from({**options, "drain": drain}, remembering=repairing)
        job.on_conflict = options["on_conflict"]
        try:
            job.mode = choose_mode(known[job], olm, has_crd=job.scope.has_crd)
            vetting.vet(job)
            if job.mode != OLM and job.scope.forbidden:
                fail_unread(run, job, next(iter(job.scope.forbidden.values())))
        except Failure as failure:
            fail(run, job, job.catalog.problem or failure)


def _rehearse(run: Run, selection: Selection) -> list[Job]:
    """The jobs that have something to write. One that cannot have all its objects gets none.

    Each plan sees those before it, since two catalogs may want one name.
    """
    previews = {scope: scope.copy() for scope in selection.existing}
    use = selection.content_use()
    busy, obstacles = [], {}
    for job in _active(selection.jobs):
        trial = replace(job, scope=previews[job.scope])
        plan = plan_registry(trial, use[job.scope])
        changes = plan_sources(trial) + plan.changes
        if blocking := [change for change in changes if is_obstacle(change)]:
            obstacles[job] = blocking
        elif plan.held or any(change.writes for change in changes):
            trial.scope.record(change for change in changes if change.writes)
            busy.append(job)
        else:
            run.outcomes += changes
    apply_plans(run, obstacles)
    return busy


def _write(run: Run, selection: Selection, jobs: Sequence[Job]) -> dict[Job, Plan]:
    if any(job.mode == BESIDE_OLM for job in jobs):
        from .takeover import release_from_olm

        release_from_olm(run, jobs)
    complaints = {job: olm_status(job).get("message", "") for job in jobs}
    apply_sources(run, {job: plan_sources(job) for job in _active(jobs)})
    for job in jobs:
        job.earlier_olm_message = complaints[job] if job.written else ""
        if job.content and not job.problem:
            job.content_digest = content_digest(job.scope.get(job.catalog.content) or {})  # A webhook may have changed it.
    return _apply_registries(run, selection, jobs, first=True)


def _follow_tags(run: Run, selection: Selection, deadline: float) -> dict[Job, Plan]:
    # A killed run may have left its polling pod, even if the catalog is polled no longer.
    if not any(job.catalog.poll.seconds or job.scope.pods("") for job in _active(selection.jobs)):
        return {}
    from .polling import plan_poll_record, poll

    poll(run, _active(selection.jobs), deadline)
    moved = [job for job in selection.jobs if job.new_digest]
    plans = _apply_registries(run, selection, moved)
    for job in moved:
        job.new_digest = False
    # Only now, so that a run which is killed before the roll leaves the poll due.
    apply_plans(run, {job: plan_poll_record(job) for job in _active(selection.jobs)})
    return plans


def _wait_and_retire(run: Run, selection: Selection, plans: dict[Job, Plan], deadline: float) -> dict[Job, Plan]:
    retries = {job: changes for job in _active(selection.jobs) if (changes := plan_retry(job, time.time()))}
    apply_plans(run, retries)
    refresh(run.client, {(job.scope, POD) for job in retries})
    wait_until_settled(run, _active(selection.jobs), deadline)

    retiring = [job for job in _active(list(plans)) if plans[job].held and not job.health.diagnosis]
    last_plans = _apply_registries(run, selection, retiring)
    refresh(run.client, {(job.scope, POD) for job in retiring})
    wait_until_settled(run, _active(retiring), deadline)
    return last_plans


def _reconcile(run: Run, selection: Selection) -> None:
    plans = _write(run, selection, _rehearse(run, selection))
    deadline = time.monotonic() + run.options["wait_timeout"]
    plans.update(_follow_tags(run, selection, deadline))
    if run.options["wait"] and not run.check_mode:
        plans.update(_wait_and_retire(run, selection, plans, deadline))
    else:
        judge(run, _active(selection.jobs), may_connect=run.options["wait"])
    words = "It stays while the old version is the only one that serves; a later run finishes this."
    held = (change for plan in plans.values() for change in plan.held if change.writes and not change.bookkeeping)
    run.outcomes += [change.instead(SKIPPED, STARTING, words) for change in held]


def _apply_registries(run: Run, selection: Selection, jobs: Sequence[Job], *, first: bool = False) -> dict[Job, Plan]:
    assume_serving = first and run.options["wait"] and run.check_mode
    use = selection.content_use() if jobs else {}
    plans = {job: plan_registry(job, use[job.scope], assume_serving=assume_serving) for job in _active(jobs)}
    changes = {job: plan.changes for job, plan in plans.items()}
    if any(change.ref.resource == POD for own in changes.values() for change in own):
        from .takeover import drain_olm_pods

        drain_olm_pods(run, changes)
    apply_registries(run, changes, sources_just_written=first)
    return plans


def _conclude(run: Run, jobs: Sequence[Job]) -> None:
    """Reports what does not serve, and writes the statuses."""
    for job in jobs:
        found = job.health.diagnosis
        if job.scope.failure and not job.problem:
            fail_unread(run, job, job.scope.failure)
        elif job.problem:
            job.health = assess(job, time.time())  # An earlier version may still serve.
        elif found and found.certain and run.options["wait"] and not (run.check_mode and job.written):
            run.outcomes.append(failed(job.catalog.ref, Failure(found.reason, found.message)))
        elif found and found.certain:
            run.warnings.append(f"{job.catalog.ref}: {found.reason}: {found.message}")
    now = timestamp(time.time())
    ours = (job for job in jobs if job.keeps_status and not job.scope.failure)
    apply_plans(run, {job: [plan_status(job, now)] for job in ours if marks.is_marked(job.source) or not job.catalog.given})
