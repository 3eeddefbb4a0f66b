"""The steps of a poll, which learns whether a tag has moved.

A short-lived pod pulls the tag, so the node does it as it would for the registry, with the same secrets.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from .._engine.change import CREATED, SKIPPED, UNCHANGED, Change, decide
from .._engine.ownership import owner_labels
from .._engine.pods import diagnose, seconds_since
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import POD, Obj, Ref, annotations_of, is_terminating
from . import metadata
from .changes import annotate, owner_reference, removal
from .health import explained
from .rollout import image_id, our_rollout
from .snapshot import Health, Registry, RunningPoll
from .step import Context, Step, fail, inspect, look_again

_SERVING_ONLY = ("startupProbe", "readinessProbe", "livenessProbe", "lifecycle")
_RETRY_SECONDS = 60


def remove_stale_poll_pods(at: Context) -> Iterator[Step]:
    """A run that was killed may have left its pod, even if the catalog is not polled any more."""
    for registry in at.active:
        if pods := registry.namespace.poll_pods(registry.catalog.name):
            yield Step(registry, [_deletion(pod) for pod in pods])


def start_poll(at: Context) -> Iterator[Step]:
    unpredictable = 0
    for registry in at.active:
        catalog, due_at = registry.catalog, _due_at(registry, at.now)
        if due_at is None or due_at > at.now:
            continue
        rollout = our_rollout(registry, registry.deployment)
        if not (running := _digest(rollout.pod)):
            if catalog.deployment in registry.progress.written or (registry.pods and not rollout.serving):
                # The pod that is about to start pulls the tag anyway, so that counts as the poll.
                yield Step(registry.advance(polled_at=at.timestamp))
        elif at.spec.check_mode:
            unpredictable += 1
        else:
            # A new name each time, because a kubelet that is still stopping the last pod confuses the two.
            pod = catalog.sibling(POD, f"-poll-{metadata.digest(at.now)[:6]}")
            creation = decide(partial(_creation, registry, pod), None)
            yield Step(registry.advance(poll=RunningPoll(pod, running, at.timestamp)), [creation])
    if unpredictable:
        caveat = "Check mode cannot tell whether their tags have moved."
        yield Step(warnings=[f"A poll is due for {unpredictable} of the catalogs. {caveat}"])


def await_poll(at: Context) -> Iterator[Step]:
    """Waits until the pod has pulled the tag, and deletes it. A new digest makes the registry outdated."""
    for registry in at.active:
        if not (poll := registry.progress.poll):
            continue
        pod = registry.namespace.get(poll.pod)
        ended, cleanup = registry.advance(poll=None), [_deletion(pod)] if pod else []
        if digest := _digest(pod):
            moved = digest != poll.running_digest
            yield Step(ended.advance(polled_at=poll.started_at, tag_moved=moved, outdated=moved), cleanup)
        elif pod is None or is_terminating(pod):
            # Most likely an overlapping run has removed it and does the same poll, so this is no failure.
            words = "Its polling pod was removed before it had pulled the tag; the poll stays due."
            skipped = Change(SKIPPED, registry.catalog.ref, reason=Reason.OBJECT_MISSING, message=words)
            yield Step(ended, notices=[skipped])
        else:
            health = Health(diagnose(pod, registry.namespace.events(pod), at.now), pod)
            if not (at.timed_out or (health.diagnosis and health.diagnosis.final)):
                yield look_again(registry, health, [POD], "polling images")
            elif not registry.inspection:
                yield inspect(registry, health)
            elif found := explained(registry, health).diagnosis:
                words = f"Cannot poll {registry.catalog.spec['image']}: {found.message}"
                yield fail(ended, Failure(found.reason, words))._replace(changes=cleanup)
            else:
                yield Step(ended, cleanup)


def record_poll(at: Context) -> Iterator[Step]:
    """Where the status is not ours to write, the Deployment keeps the time of the poll.

    This follows the roll, so that a run which is killed before the roll leaves the poll due.
    """
    for registry in at.active:
        polled_at, deployment = registry.progress.polled_at, registry.deployment
        if polled_at and deployment and not registry.writes_status:
            change = annotate(registry.catalog.deployment, deployment, {metadata.POLLED_AT: polled_at})
            yield Step(registry, [change])


def next_poll_at(at: Context) -> float | None:
    """When the next poll falls due. One that this run has left due is tried again within a minute."""
    moments = [
        due_at if due_at > at.now else at.now + min(registry.catalog.poll.seconds, _RETRY_SECONDS)
        for registry in at.registries
        if not registry.catalog.problem and (due_at := _due_at(registry, at.now)) is not None
    ]
    return min(moments, default=None)


def _due_at(registry: Registry, now: float) -> float | None:
    """None for a catalog that we do not poll."""
    interval, deployment = registry.catalog.poll.seconds, registry.deployment
    if not (interval and registry.runs_here and deployment) or "@" in registry.catalog.spec["image"]:
        return None
    in_status = ((registry.source or {}).get("status") or {}).get("latestImageRegistryPoll")
    last = in_status if registry.writes_status else annotations_of(deployment).get(metadata.POLLED_AT)
    return now + interval - seconds_since(last or deployment["metadata"].get("creationTimestamp"), now)


def _deletion(pod: Obj) -> Change:
    return removal(Ref.of(POD, pod), pod, metadata.is_managed, bookkeeping=True)


def _digest(pod: Obj | None) -> str:
    """The digest alone, because the image's name before it varies from node to node."""
    return image_id(pod).rpartition("@")[2]


def _creation(registry: Registry, ref: Ref, live: Obj | None) -> Change:
    if live is not None:
        return Change(UNCHANGED, ref, live, bookkeeping=True)
    deployment = registry.deployment or {}
    template = deployment["spec"]["template"]
    containers = [
        {key: value for key, value in entry.items() if key not in _SERVING_ONLY}
        for entry in template["spec"]["containers"]
    ]
    lifetime = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "activeDeadlineSeconds": 3600}
    meta = {
        "name": ref.name,
        # As on OLM's own polling pod, the empty value keeps it out of the Service.
        "labels": {**owner_labels(metadata.MODULE), metadata.OLM_CATALOG: ""},
        "annotations": {**annotations_of(template), metadata.CATALOG: registry.catalog.name},
        "ownerReferences": [owner_reference(registry.catalog.deployment, deployment)],
    }
    pod = {"metadata": meta, "spec": {**template["spec"], "containers": containers, **lifetime}}
    return Change(CREATED, ref, after=pod, bookkeeping=True)
