"""Learns whether a tag has moved, from a short-lived pod: the node pulls as it would for the registry, with the same secrets."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from functools import partial

from ..engine.change import CREATED, SKIPPED, UNCHANGED, Change, decide
from ..engine.entry import Run
from ..engine.ownership import owner_labels
from ..kube.errors import Failure
from ..kube.resources import POD, Obj, Ref, annotations_of, is_terminating
from . import marks
from .applying import apply_plans, fail
from .clock import rounds, seconds_since, timestamp
from .health.diagnosis import OBJECT_MISSING, STARTING, Diagnosis
from .health.pod_faults import diagnose
from .health.pod_status import image_id
from .health.pull_secrets import with_secret_faults
from .health.rollout import our_rollout
from .job import Job
from .observe import read_events, refresh
from .planning.converge import annotate, owner_reference, removal

_SERVING_ONLY = ("startupProbe", "readinessProbe", "livenessProbe", "lifecycle")


def _is_due(job: Job, now: float) -> bool:
    interval, deployment = job.catalog.poll.seconds, job.scope.get(job.catalog.deployment)
    if not (interval and job.runs_here and deployment) or "@" in job.catalog.spec["image"]:
        return False
    in_status = ((job.source or {}).get("status") or {}).get("latestImageRegistryPoll")
    last = in_status if job.keeps_status else annotations_of(deployment).get(marks.POLLED_AT)
    return seconds_since(last or deployment["metadata"].get("creationTimestamp"), now) >= interval


def poll(run: Run, jobs: Sequence[Job], deadline: float) -> None:
    """Sets `polled_at` and `new_digest` on the jobs that are due."""
    now = time.time()
    _remove_pods(run, _left_by_other_runs(jobs))
    rollouts = {
        job: our_rollout(job.catalog, job.scope, job.scope.get(job.catalog.deployment)) for job in jobs if _is_due(job, now)
    }
    running = {job: _digest(rollout.pod) for job, rollout in rollouts.items()}
    for job, digest in running.items():
        rolling = job.catalog.deployment in job.written or (job.scope.pods(job.catalog.name) and not rollouts[job].serving)
        if rolling and not digest:
            job.polled_at = timestamp(now)  # The pod that is about to start pulls the tag anyway.
    # A new name each time: a kubelet that is still stopping the last pod confuses the two.
    pods = {job: job.catalog.sibling(POD, f"-poll-{os.urandom(3).hex()}") for job, digest in running.items() if digest}
    if pods and run.check_mode:
        run.warnings.append(
            f"A poll is due for {len(pods)} of the catalogs. Check mode cannot tell whether their tags have moved."
        )
    elif pods:
        apply_plans(run, {job: [decide(partial(_creation, job, ref), None)] for job, ref in pods.items()})
        run.progress.start("polling images")
        found = _wait_for_digests(run, {job: ref for job, ref in pods.items() if not job.problem}, deadline)
        _remove_pods(run, {job: [pod] for job, ref in pods.items() if (pod := job.scope.get(ref))})
        for job, digest in found.items():
            job.polled_at, job.new_digest = timestamp(now), digest != running[job]
        words = "Its polling pod was removed before it had pulled the tag; the poll stays due."
        lost = (job for job in pods if job not in found and not job.problem and not job.scope.failure)
        run.outcomes += [Change(SKIPPED, job.catalog.ref, reason=OBJECT_MISSING, message=words) for job in lost]


def plan_poll_record(job: Job) -> list[Change]:
    """Where the status is not ours to write, the Deployment keeps the time."""
    deployment = job.scope.get(job.catalog.deployment)
    if not (job.polled_at and deployment) or job.keeps_status:
        return []
    return [annotate(job.catalog.deployment, deployment, {marks.POLLED_AT: job.polled_at})]


def _left_by_other_runs(jobs: Sequence[Job]) -> dict[Job, list[Obj]]:
    by_name = {(job.scope, job.catalog.name): job for job in jobs}
    left: dict[Job, list[Obj]] = {}
    for scope in {job.scope for job in jobs}:
        for pod in scope.pods(""):
            if job := by_name.get((scope, marks.marked_catalog(pod))):
                left.setdefault(job, []).append(pod)
    return left


def _digest(pod: Obj | None) -> str:
    """The name before the digest varies from node to node."""
    return image_id(pod).rpartition("@")[2]


def _creation(job: Job, ref: Ref, live: Obj | None) -> Change:
    if live is not None:
        return Change(UNCHANGED, ref, live, bookkeeping=True)
    deployment = job.scope.get(job.catalog.deployment) or {}
    template = deployment["spec"]["template"]
    containers = [
        {key: value for key, value in entry.items() if key not in _SERVING_ONLY} for entry in template["spec"]["containers"]
    ]
    lifetime = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "activeDeadlineSeconds": 3600}
    metadata = {
        "name": ref.name,
        # As on OLM's own polling pod, the empty value keeps it out of the Service.
        "labels": {**owner_labels(marks.MODULE), marks.OLM_CATALOG: ""},
        "annotations": {**annotations_of(template), marks.CATALOG: job.catalog.name},
        "ownerReferences": [owner_reference(job.catalog.deployment, deployment)],
    }
    pod = {"metadata": metadata, "spec": {**template["spec"], "containers": containers, **lifetime}}
    return Change(CREATED, ref, after=pod, bookkeeping=True)


def _remove_pods(run: Run, pods: Mapping[Job, Sequence[Obj]]) -> None:
    plans = {job: [removal(Ref.of(POD, pod), pod, marks.is_marked, bookkeeping=True) for pod in own] for job, own in pods.items()}
    apply_plans(run, plans)


def _wait_for_digests(run: Run, refs: Mapping[Job, Ref], deadline: float) -> dict[Job, str]:
    found: dict[Job, str] = {}
    pending = {job: job.scope.get(ref) or {} for job, ref in refs.items()}
    for _ in rounds(deadline):
        refresh(run.client, {(job.scope, POD) for job in pending})
        pods = {job: job.scope.get(refs[job]) for job in pending if not job.scope.failure}
        found.update({job: digest for job, pod in pods.items() if (digest := _digest(pod))})
        # A pod that goes was most likely removed by a run that overlaps this one and does the same poll, so that is no failure.
        pending = {job: pod for job, pod in pods.items() if job not in found and pod and not is_terminating(pod)}
        _fail_stuck(run, pending, final=False)
        pending = {job: pod for job, pod in pending.items() if not job.problem}
        if not pending:
            break
    _fail_stuck(run, pending, final=True)
    return found


def _fail_stuck(run: Run, pods: Mapping[Job, Obj], *, final: bool) -> None:
    def diagnosis_of(job: Job) -> Diagnosis | None:
        return diagnose(pods[job], job.scope.events.get(marks.uid_of(pods[job]), []), time.time())

    troubled = [job for job in pods if (found := diagnosis_of(job)) and (final or found.reason != STARTING)]
    read_events(run.client, (job.scope for job in troubled))
    for job in troubled:
        if (found := diagnosis_of(job)) and (final or found.certain):
            found = with_secret_faults(run.client, job.catalog, job.scope.events.get(marks.uid_of(pods[job]), []), found)
            fail(run, job, Failure(found.reason, f"Cannot poll {job.catalog.spec['image']}: {found.message}"))
