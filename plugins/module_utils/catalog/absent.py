"""catalog_registry with state: absent. What a later run would select a catalog by goes last, so that it can finish the job."""

from __future__ import annotations

import time

from ..engine.change import DELETED, Change
from ..engine.entry import Run
from ..engine.wording import first_few
from ..kube.errors import Failure, InvalidInput
from ..kube.resources import CONFIG_MAP, DEPLOYMENT, POD, Obj, annotations_of
from . import marks
from .applying import apply_plans, fail, fail_unread
from .clock import rounds, timestamp
from .health.pod_status import is_ready
from .health.rollout import is_our_pod
from .job import Job
from .model import CATALOG_SOURCE, REGISTRY_SERVER_ERROR, SERVICE
from .modes import OLM_PASS_SECONDS, STANDALONE, last_mode
from .observe import refresh
from .planning.config_maps import ContentUse, unprotect
from .planning.converge import refuse_controlled, refuse_unmarked, removal
from .planning.status import plan_status
from .scope import Scope
from .selection import Selection, select


def remove(run: Run) -> None:
    options = run.options
    if all(options[option] is None for option in ("src", "definition", "name", "label_selector")):
        raise InvalidInput("state", "absent needs src, definition, name or label_selector.")
    selection = select(run, removing=True)
    run.outcomes += selection.manifests.rejected
    refusals: dict[Job, Change | None] = {}
    for job in selection.jobs:
        job.mode, job.on_conflict = last_mode(job.catalog, job.scope), options["on_conflict"]
        if unread := job.scope.failure or _unread_kind(job):
            fail_unread(run, job, unread)
        else:
            refusals[job] = _refusal(job, job.source)
            job.problem = Failure("Conflict", "") if refusals[job] else None
    _protect(run, selection, [job for job in refusals if not job.problem])
    use = selection.content_use(leaving={job for job in refusals if not job.problem})
    pods = {job: {marks.uid_of(pod) for pod in job.scope.pods(job.catalog.name) if _goes_too(job, pod)} for job in refusals}
    held = {job for job in refusals if _finalizers(job)}
    plans = {job: plan_removal(job, use[job.scope], refusal) for job, refusal in refusals.items() if refusal or not job.problem}
    _warn_of_missing(run, selection, [job for job, changes in plans.items() if not changes and not pods[job]])
    apply_plans(run, plans)
    orphaned = [job for job, refusal in refusals.items() if refusal and job.mode == STANDALONE]
    apply_plans(run, {job: [plan_status(job, timestamp(time.time()), removed=True)] for job in orphaned})
    if not run.check_mode:
        _unprotect(run, [scope for scope in selection.existing if not scope.failure and _has_protected(scope)])
        if options["wait"]:
            _wait_until_gone(run, {job: uids for job, uids in pods.items() if not job.problem}, held)


def _refusal(job: Job, source: Obj | None) -> Change | None:
    ref = job.catalog.ref
    return refuse_unmarked(ref, source, job.on_conflict) or refuse_controlled(ref, source, job.on_conflict)


def _warn_of_missing(run: Run, selection: Selection, missing: list[Job]) -> None:
    """A mistyped name or namespace must not look like a removal."""
    run.warnings += selection.empty_warnings
    names: dict[Scope, list[str]] = {}
    for job in missing:
        names.setdefault(job.scope, []).append(job.catalog.name)
    run.warnings += [f"Not found, so not removed: {first_few(names[scope])}. {selection.what_exists(scope)}" for scope in names]


def _unread_kind(job: Job) -> Failure | None:
    """Garbage collection takes what a CatalogSource owns. Without one, every kind must be seen."""
    return None if job.source else next(iter(job.scope.forbidden.values()), None)


def plan_removal(job: Job, use: ContentUse, refusal: Change | None = None) -> list[Change]:
    """With a `refusal` the CatalogSource is someone else's and stays; only the registry that we ran for it goes."""
    catalog = job.catalog

    def is_ours(obj: Obj) -> bool:
        return marks.marked_catalog(obj) == catalog.name

    found = {ref: live for ref in catalog.possible_objects if (live := job.scope.get(ref)) and is_ours(live)}
    changes = [removal(ref, live, is_ours) for ref, live in found.items() if ref.resource != SERVICE]
    if not refusal:
        needs = frozenset(ref for ref in found if ref.resource == DEPLOYMENT)
        changes += use.release(job, stage=1, needs=needs)
    needs = frozenset(change.ref for change in changes)
    if catalog.service in found:
        changes.append(removal(catalog.service, found[catalog.service], is_ours, stage=2, needs=needs))
    if refusal:
        return [*changes, refusal]
    if job.source:
        changes.append(
            removal(
                catalog.ref,
                job.source,
                lambda live: not _refusal(job, live),
                stage=3,
                needs=needs | {catalog.service},
            )
        )
    return changes


def _protect(run: Run, selection: Selection, leaving: list[Job]) -> None:
    """A step of its own, since a ConfigMap that catalogs share may need another write as well."""
    use = selection.content_use(leaving=set(leaving))
    deleted = {change.ref for job in leaving for change in use[job.scope].release(job) if change.action == DELETED}
    apply_plans(run, {job: [change for change in use[job.scope].protect(job) if change.ref not in deleted] for job in leaving})


def _has_protected(scope: Scope) -> bool:
    return any(marks.KEPT_FROM in annotations_of(config_map) for config_map in scope.all(CONFIG_MAP))


def _unprotect(run: Run, scopes: list[Scope]) -> None:
    if scopes:
        time.sleep(OLM_PASS_SECONDS)
        refresh(run.client, [(scope, kind) for scope in scopes for kind in (CATALOG_SOURCE, CONFIG_MAP)])
        run.failures += [scope.failure for scope in scopes if scope.failure]
        run.apply([change for scope in scopes if not scope.failure for change in unprotect(scope)])


def _goes_too(job: Job, pod: Obj) -> bool:
    return is_our_pod(pod) or marks.is_owned_by(pod, job.source)


def _wait_until_gone(run: Run, pods: dict[Job, set[str]], held: set[Job]) -> None:
    """`held` are the jobs whose CatalogSource had a finalizer, and so may outlive its deletion."""

    def remains(job: Job) -> str:
        if job in held and (finalizers := _finalizers(job)):
            return f"The CatalogSource is still held by the finalizers {', '.join(finalizers)}."
        ready = [pod for pod in job.scope.pods(job.catalog.name) if is_ready(pod) and marks.uid_of(pod) in pods[job]]
        return f"The pod {ready[0]['metadata']['name']} has not stopped." if ready else ""

    run.progress.start("waiting for pods to stop")
    pending = [job for job in pods if job in held or remains(job)]
    for _ in rounds(time.monotonic() + run.options["wait_timeout"]) if pending else ():
        refresh(run.client, {(job.scope, POD) for job in pending} | {(job.scope, CATALOG_SOURCE) for job in held & {*pending}})
        for job in pending:
            if job.scope.failure:
                fail_unread(run, job, job.scope.failure)
        pending = [job for job in pending if not job.problem and remains(job)]
        if not pending:
            return
    for job in pending:
        fail(
            run,
            job,
            Failure(REGISTRY_SERVER_ERROR, f"Gave up after wait_timeout ({run.options['wait_timeout']} s). {remains(job)}"),
        )


def _finalizers(job: Job) -> list[str]:
    return job.source["metadata"].get("finalizers") or [] if job.source else []
