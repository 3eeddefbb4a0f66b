"""The steps of a poll, which learns whether a tag has moved, and of the trial of a new image.

A short-lived pod pulls the image, so the node does it as it would for the registry, with the same secrets.
That pod is outside the Service, so an image that turns out to have no package is never served.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from .._engine.change import CREATED, SKIPPED, UNCHANGED, Change, decide
from .._engine.ownership import owner_labels
from .._engine.pods import diagnose, is_leaving, is_serving, seconds_since
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import POD, Obj, Ref, annotations_of, is_terminating
from . import metadata
from .changes import annotate, owner_reference, removal
from .deployment import wanted_deployment
from .health import BACKS_OFF, explained, judge_rollout
from .model import IMAGE
from .pinning import given_image, stored_pin
from .plan_packages import ask_for_packages, judge_packages
from .rollout import catalog_image, image_id, our_rollout, template_of
from .snapshot import Health, Registry, RunningPoll
from .step import Context, Step, fail, inspect, look_again

_SERVING_ONLY = ("livenessProbe", "lifecycle")
_RETRY_SECONDS = 60


def remove_stale_poll_pods(at: Context) -> Iterator[Step]:
    """A run that was killed may have left its pod, even if the catalog is not polled any more."""
    for registry in at.active:
        if pods := registry.namespace.poll_pods(registry.catalog.name):
            yield Step(registry, [_deletion(pod) for pod in pods])


def start_trial(at: Context) -> Iterator[Step]:
    """Comes before any other write, where a new image is about to replace a version that serves."""
    for registry in at.outdated if at.spec.waits else ():
        catalog, live = registry.catalog, template_of(registry.deployment)
        if not (registry.runs_here and catalog.source_type == IMAGE and live) or registry.rolls_back:
            continue
        if given_image(live) != catalog.spec["image"] and any(map(is_serving, registry.pods)):
            wanted = template_of(wanted_deployment(registry, None, "", "", []).fields) or {}
            # The ServiceAccount of another source type has another name, and the new one does not exist yet.
            account = dict.fromkeys(
                ("serviceAccountName", "serviceAccount"), live["spec"]["serviceAccountName"]
            )
            yield _start(at, registry, {**wanted, "spec": {**wanted["spec"], **account}}, "")


def _start(at: Context, registry: Registry, template: Obj, running_digest: str) -> Step:
    # A new name each time, because a kubelet that is still stopping the last pod confuses the two.
    pod = registry.catalog.sibling(POD, f"-poll-{metadata.digest(at.now)[:6]}")
    poll = RunningPoll(pod, running_digest, at.timestamp if registry.catalog.poll.seconds else "")
    return Step(registry.advance(poll=poll), [decide(partial(_creation, registry, pod, template), None)])


def start_poll(at: Context) -> Iterator[Step]:
    unpredictable = 0
    for registry in at.active:
        catalog, due_at = registry.catalog, _due_at(registry, at.now)
        pin = stored_pin(registry) if registry.runs_here else ""
        failing = bool(pin) and at.spec.waits and _is_failing(registry, at.now)
        if registry.progress.polled_at or not (failing or (due_at is not None and due_at <= at.now)):
            continue
        rollout = our_rollout(registry, registry.deployment)
        unpinned_serves = any("@" not in catalog_image(pod) for pod in rollout.old_answering)
        if pin and unpinned_serves and not (rollout.serving or failing):
            continue  # The poll stays due until a pinned pod serves, which outlasts a bad new image.
        if not (running := pin or _digest(rollout.pod)):
            if catalog.deployment in registry.progress.written or (registry.pods and not rollout.serving):
                # The pod that is about to start pulls the tag anyway, so that counts as the poll.
                yield Step(registry.advance(polled_at=at.timestamp))
        elif at.spec.check_mode:
            unpredictable += 1
        else:
            yield _start(at, registry, template_of(registry.deployment) or {}, running)
    if unpredictable:
        caveat = "Check mode cannot tell whether their tags have moved."
        yield Step(warnings=[f"A poll is due for {unpredictable} of the catalogs. {caveat}"])


def _is_failing(registry: Registry, now: float) -> bool:
    """A pinned image that fails is polled at once, because its tag may have been mended."""
    found = judge_rollout(our_rollout(registry, registry.deployment), registry.namespace, now)
    return found is not None and found.reason in BACKS_OFF and found.reason != Reason.POD_REJECTED


def await_poll(at: Context) -> Iterator[Step]:
    """Waits for the pod, and deletes it. A new digest makes the registry outdated."""
    for registry in at.active:
        if not (poll := registry.progress.poll):
            continue
        pod = registry.namespace.get(poll.pod)
        if pod and _digest(pod):
            yield _await_server(at, registry, poll, pod)
        elif pod and not is_terminating(pod):
            yield _await_pull(at, registry, poll, pod)
        elif poll.running_digest:
            # Most likely an overlapping run has removed it and does the same poll, so this is no failure.
            words = "Its polling pod was removed before it had pulled the tag; the poll stays due."
            skipped = Change(SKIPPED, registry.catalog.ref, reason=Reason.OBJECT_MISSING, message=words)
            yield Step(registry.advance(poll=None), notices=[skipped])
        else:
            yield Step(registry.advance(poll=None))


def _await_pull(at: Context, registry: Registry, poll: RunningPoll, pod: Obj) -> Step:
    health = Health(diagnose(pod, registry.namespace.events(pod), at.now), pod)
    final = health.diagnosis is None or health.diagnosis.final
    if not (final or at.timed_out):
        return look_again(registry, health, [POD], "polling images")
    if not health.diagnosis or (final and not poll.running_digest):
        # After a failed trial the update goes ahead, so that the cluster and the check show the fault too.
        return Step(registry.advance(poll=None), [_deletion(pod)])
    return _give_up(at, registry, health, pod)


def _await_server(at: Context, registry: Registry, poll: RunningPoll, pod: Obj) -> Step:
    """A new digest is rolled out once its pod has listed some package, or has failed."""
    ended, cleanup = registry.advance(poll=None, polled_at=poll.started_at), [_deletion(pod)]
    if _digest(pod) == poll.running_digest:
        return Step(ended, cleanup)
    found = diagnose(pod, registry.namespace.events(pod), at.now)
    moved = ended.advance(pulled=image_id(pod), outdated=True)
    if is_leaving(pod) or (found and found.final):
        return Step(moved, cleanup)
    if found:
        health = Health(found, pod)
        waiting = look_again(registry, health, [POD], "trying new images")
        return _give_up(at, registry, health, pod) if at.timed_out else waiting
    if registry.inspection is None or registry.inspection.packages is None:
        return ask_for_packages(registry, pod)
    return judge_packages(moved, registry.inspection.packages, cleanup)


def _give_up(at: Context, registry: Registry, health: Health, pod: Obj) -> Step:
    if not (registry.inspection and (found := explained(registry, health).diagnosis)):
        return inspect(registry, health)
    words = f"Cannot poll {registry.catalog.spec['image']}: {found.message}"
    failure = Failure(found.reason, words if found.final else at.gave_up(words))
    return fail(registry.advance(poll=None), failure)._replace(changes=[_deletion(pod)])


def record_poll(at: Context) -> Iterator[Step]:
    """Where we do not write the status, the Deployment keeps the time of the poll.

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


def _creation(registry: Registry, ref: Ref, template: Obj, live: Obj | None) -> Change:
    if live is not None:
        return Change(UNCHANGED, ref, live, bookkeeping=True)
    containers = [
        {key: value for key, value in entry.items() if key not in _SERVING_ONLY}
        for entry in template["spec"]["containers"]
    ]
    spec = {**template["spec"], "containers": containers}
    image = registry.catalog.spec["image"]
    tag = {} if "@" in image else {"image": image, "imagePullPolicy": "Always"}
    for part in spec.keys() & {"containers", "initContainers"}:
        spec[part] = [
            {**one, **tag} if one["image"] == catalog_image(template) else one for one in spec[part]
        ]
    lifetime = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "activeDeadlineSeconds": 3600}
    meta = {
        "name": ref.name,
        # As on OLM's own polling pod, the empty value keeps it out of the Service.
        "labels": {**owner_labels(metadata.MODULE), metadata.OLM_CATALOG: ""},
        "annotations": {**annotations_of(template), metadata.CATALOG: registry.catalog.name},
        "ownerReferences": [owner_reference(registry.catalog.deployment, registry.deployment)],
    }
    pod = {"metadata": meta, "spec": {**spec, **lifetime}}
    return Change(CREATED, ref, after=pod, bookkeeping=True)
