"""Learns whether a tag has moved, from a short-lived pod: the node pulls as it would for the registry, with the same secrets."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial

from ..engine.change import CREATED, UNCHANGED, Change, decide
from ..engine.entry import Run
from ..engine.ownership import conflict, owner_labels
from ..kube.errors import Failure
from ..kube.resources import POD, Obj, Ref, annotations_of
from . import marks
from .applying import apply_plans, fail
from .converge import annotate, owner_reference, removal
from .diagnosis import STARTING, diagnose, seconds_since, timestamp
from .job import Job
from .observe import read_events, refresh
from .rollout import image_id, our_rollout
from .watching import rounds

_SERVING_ONLY = ("startupProbe", "readinessProbe", "livenessProbe", "lifecycle")


def is_due(job: Job, now: float) -> bool:
    interval, deployment = job.catalog.poll[0], job.scope.get(job.catalog.deployment)
    if not (interval and job.runs_here and deployment) or "@" in job.catalog.spec["image"]:
        return False
    in_status = ((job.source or {}).get("status") or {}).get("latestImageRegistryPoll")
    last = in_status if job.keeps_status else annotations_of(deployment).get(marks.POLLED_AT)
    return seconds_since(last or deployment["metadata"].get("creationTimestamp"), now) >= interval


def poll(run: Run, jobs: Sequence[Job], deadline: float) -> None:
    """Sets `polled_at` and `new_digest` on the jobs that are due."""
    now = time.time()
    _remove_pods(run, jobs)  # Of a run that was killed.
    running = {job: _digest(_serving_pod(job)) for job in jobs if is_due(job, now)}
    for job, digest in running.items():
        if not digest and job.catalog.deployment in job.written:
            job.polled_at = timestamp(now)  # The pod that this run starts pulls the tag anyway.
    due = [job for job, digest in running.items() if digest]
    if due and run.check_mode:
        run.warnings.append(
            f"A poll is due for {len(due)} of the catalogs. Check mode cannot tell whether their tags have moved."
        )
    elif due:
        apply_plans(run, {job: [decide(partial(_creation, job), None)] for job in due})
        run.progress.start("polling images")
        found = _wait_for_digests(run, [job for job in due if not job.problem], deadline)
        _remove_pods(run, due)
        for job, digest in found.items():
            job.polled_at, job.new_digest = timestamp(now), digest != running[job]


def plan_poll_record(job: Job) -> list[Change]:
    """Where the status is not ours to write, the Deployment keeps the time."""
    deployment = job.scope.get(job.catalog.deployment)
    if not (job.polled_at and deployment) or job.keeps_status:
        return []
    return [annotate(job.catalog.deployment, deployment, {marks.POLLED_AT: job.polled_at})]


def _ref(job: Job) -> Ref:
    return job.catalog.sibling(POD, "-poll")


def _serving_pod(job: Job) -> Obj | None:
    return our_rollout(job.catalog, job.scope, job.scope.get(job.catalog.deployment)).pod


def _digest(pod: Obj | None) -> str:
    """The name before the digest varies from node to node."""
    return image_id(pod).rpartition("@")[2]


def _creation(job: Job, live: Obj | None) -> Change:
    if live is not None:
        ours = marks.marked_catalog(live) == job.catalog.name
        return (
            Change(UNCHANGED, _ref(job), live, bookkeeping=True)
            if ours
            else conflict(_ref(job), live, "fail", "Not created by us.")
        )
    deployment = job.scope.get(job.catalog.deployment) or {}
    template = deployment["spec"]["template"]
    containers = [
        {key: value for key, value in entry.items() if key not in _SERVING_ONLY} for entry in template["spec"]["containers"]
    ]
    lifetime = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "activeDeadlineSeconds": 3600}
    metadata = {
        "name": _ref(job).name,
        # As on OLM's own polling pod, the empty value keeps it out of the Service.
        "labels": {**owner_labels(marks.MODULE), marks.OLM_CATALOG: ""},
        "annotations": {**annotations_of(template), marks.CATALOG: job.catalog.name},
        "ownerReferences": [owner_reference(job.catalog.deployment, deployment)],
    }
    pod = {"metadata": metadata, "spec": {**template["spec"], "containers": containers, **lifetime}}
    return Change(CREATED, _ref(job), after=pod, bookkeeping=True)


def _remove_pods(run: Run, jobs: Sequence[Job]) -> None:
    pods = {job: job.scope.get(_ref(job)) for job in jobs}
    plans = {job: [removal(_ref(job), pod, marks.is_marked, bookkeeping=True)] for job, pod in pods.items() if pod}
    apply_plans(run, plans)


def _wait_for_digests(run: Run, pending: list[Job], deadline: float) -> dict[Job, str]:
    found: dict[Job, str] = {}
    for _ in rounds(deadline):
        refresh(run.client, {(job.scope, POD) for job in pending})
        found.update({job: digest for job in pending if (digest := _digest(job.scope.get(_ref(job))))})
        # A pod that has vanished was removed by another run, which has finished the same poll.
        pending = [job for job in pending if job not in found and job.scope.get(_ref(job)) and not job.scope.failure]
        _fail_stuck(run, pending, final=False)
        pending = [job for job in pending if not job.problem]
        if not pending:
            break
    _fail_stuck(run, pending, final=True)
    return found


def _fail_stuck(run: Run, jobs: Sequence[Job], *, final: bool) -> None:
    pods = {job: pod for job in jobs if (pod := job.scope.get(_ref(job)))}
    troubled = [job for job, pod in pods.items() if final or getattr(diagnose(pod, [], time.time()), "reason", "") != STARTING]
    read_events(run.client, (job.scope for job in troubled))
    for job in troubled:
        diagnosis = diagnose(pods[job], job.scope.events.get(marks.uid_of(pods[job]), []), time.time())
        if diagnosis and (final or diagnosis.certain):
            fail(run, job, Failure(diagnosis.reason, f"Cannot poll {job.catalog.spec['image']}: {diagnosis.message}"))
