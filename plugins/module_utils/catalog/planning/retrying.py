"""Cuts short Kubernetes' back-off, so that a run after a fix in the cluster does not fail with the cause from before it."""

from __future__ import annotations

from ...engine.change import Change
from ...kube.resources import POD, Ref
from .. import marks
from ..clock import seconds_since, timestamp
from ..health.assessing import judge_rollout
from ..health.diagnosis import CRASH_LOOPING, IMAGE_PULL_FAILED, OUT_OF_MEMORY, POD_REJECTED
from ..health.pod_status import is_ready
from ..health.rollout import our_rollout
from ..job import Job
from .converge import annotate, removal

BACKS_OFF = (POD_REJECTED, IMAGE_PULL_FAILED, CRASH_LOOPING, OUT_OF_MEMORY)
# Until a failure is this old, Kubernetes soon tries again by itself.
RETRY_SECONDS = 60


def plan_retry(job: Job, now: float) -> list[Change]:
    deployment = job.scope.get(job.catalog.deployment)
    if not (job.runs_here and deployment):
        return []
    rollout = our_rollout(job.catalog, job.scope, deployment)
    diagnosis = judge_rollout(rollout, job.scope, now)
    if diagnosis is None or diagnosis.reason not in BACKS_OFF:
        return []
    if pod := rollout.pod:
        if seconds_since(pod["metadata"]["creationTimestamp"], now) < RETRY_SECONDS:
            return []
        return [removal(Ref.of(POD, pod), pod, lambda live: not is_ready(live), bookkeeping=True)]
    if rollout.rejected_for(now) < RETRY_SECONDS:
        return []
    # The annotation is copied to the ReplicaSet, whose controller answers any change at once.
    return [annotate(job.catalog.deployment, deployment, {marks.RETRIED_AT: timestamp(now)})]
