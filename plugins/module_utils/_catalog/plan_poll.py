"""The steps that ask about an image: whether its tag has moved (a poll), and whether it has any package.

A short-lived pod pulls the image, so the node does it as it would for the registry, with the same secrets.
That pod is outside the Service, so an image that turns out to have no package is never served.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from .._engine.change import CREATED, SKIPPED, UNCHANGED, Change, decide
from .._engine.ownership import owner_labels
from .._engine.pods import is_leaving, is_serving, seconds_since
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import POD, Obj, Ref, annotations_of, is_terminating
from . import metadata
from .changes import annotate, olm_reason, owner_reference, removal
from .deployment import wanted_deployment
from .health import back_off_cause, endpoint_of, explained
from .model import IMAGE
from .plan_versions import awaits_pin, stored_pin
from .rollout import catalog_image, given_image, image_id, template_of
from .snapshot import Health, Registry, RunningPoll
from .step import Context, Step, fail, inspect, look_again

EMPTY_ADVICE = "In a file-based catalog, check each entry's schema."
_SERVING_ONLY = ("livenessProbe", "lifecycle")
_RETRY_SECONDS = 60


def remove_stale_poll_pods(at: Context) -> Iterator[Step]:
    """A run that was killed may have left its pod, even if the catalog is not polled any more."""
    for registry in at.active:
        polling = registry.namespace.pods[""]
        if pods := [pod for pod in polling if metadata.catalog_of(pod) == registry.catalog.name]:
            yield Step(registry, [_deletion(pod) for pod in pods])


def start_trial(at: Context) -> Iterator[Step]:
    """Comes before any other write, where a new image is about to replace a version that serves."""
    for registry in at.outdated if at.spec.waits else ():
        catalog, live = registry.catalog, registry.template
        if not (registry.runs_here and catalog.source_type == IMAGE and live) or registry.rolls_back:
            continue
        if given_image(live) != catalog.spec["image"] and any(map(is_serving, registry.pods)):
            wanted = template_of(wanted_deployment(registry, None).fields) or {}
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
        # A pinned image that fails is polled at once, because its tag may have been mended.
        failing = pin and at.spec.waits and back_off_cause(registry) not in (Reason.NONE, Reason.POD_REJECTED)
        if registry.polled_at or not (failing or (due_at is not None and due_at <= at.now)):
            continue
        rollout = registry.rollout
        unpinned_serves = any("@" not in catalog_image(pod) for pod in rollout.old_answering)
        if pin and unpinned_serves and not (rollout.serving or failing):
            continue  # The poll stays due until a pinned pod serves, which outlasts a bad new image.
        if not (running := pin or _digest(rollout.pod)):
            if catalog.deployment in registry.written or (registry.pods and not rollout.serving):
                # The pod that is about to start pulls the tag anyway, so that counts as the poll.
                yield Step(registry.advance(polled_at=at.timestamp))
        elif at.spec.check_mode:
            unpredictable += 1
        else:
            yield _start(at, registry, registry.template or {}, running)
    if unpredictable:
        caveat = "Check mode cannot tell whether their tags have moved."
        yield Step(warnings=[f"A poll is due for {unpredictable} of the catalogs. {caveat}"])


def await_poll(at: Context) -> Iterator[Step]:
    """Waits for the pod, and deletes it. A new digest makes the registry outdated."""
    for registry in at.active:
        if not (poll := registry.poll):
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
    health = Health(registry.namespace.diagnose(pod, at.now), pod)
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
    found = registry.namespace.diagnose(pod, at.now)
    moved = ended.advance(pulled=image_id(pod), outdated=True)
    if is_leaving(pod) or (found and found.final):
        return Step(moved, cleanup)
    if found:
        health = Health(found, pod)
        if at.timed_out:
            return _give_up(at, registry, health, pod)
        return look_again(registry, health, [POD], "trying new images")
    return _judge_packages(moved, cleanup) or _ask_for_packages(registry, pod)


def refuse_empty(at: Context) -> Iterator[Step]:
    """For a new image that had no trial, as on a first install. An empty one is never pinned."""
    for registry in at.active if at.spec.waits else ():
        catalog, health = registry.catalog, registry.health
        if catalog.source_type != IMAGE or registry.queried or health.diagnosis or not health.pod:
            continue
        if awaits_pin(registry) or registry.written & {catalog.ref, catalog.deployment}:
            yield _judge_packages(registry) or _ask_for_packages(registry, health.pod)


def _ask_for_packages(registry: Registry, pod: Obj) -> Step:
    """opm serves an image with no package without complaint, so only its answer shows that."""
    return inspect(registry, Health(None, pod, registry.health.answering, endpoint=endpoint_of(pod)))


def _judge_packages(registry: Registry, cleanup: Sequence[Change] = ()) -> Step | None:
    """None until the pod has been asked."""
    inspection, image = registry.inspection, registry.catalog.spec["image"]
    if inspection is None or inspection.packages is None:
        return None
    registry = registry.advance(queried=True)
    if isinstance(inspection.packages, Failure):
        words = f"{registry.catalog.ref}: Whether {image} has any package was not checked."
        return Step(registry, cleanup, warnings=[f"{words} {inspection.packages.message}"])
    if isinstance(inspection.stranding, Failure):
        return fail(registry, inspection.stranding, cleanup)
    if any(inspection.packages):
        return Step(registry, cleanup, warnings=inspection.stranding)
    return fail(registry, Failure(Reason.EMPTY, f"{image} has no package to serve. {EMPTY_ADVICE}"), cleanup)


def _give_up(at: Context, registry: Registry, health: Health, pod: Obj) -> Step:
    if not (registry.inspection and (found := explained(registry, health).diagnosis)):
        return inspect(registry, health)
    words = f"Cannot poll {registry.catalog.spec['image']}: {found.message}"
    failure = Failure(found.reason, words if found.final else at.spec.gave_up(words))
    return fail(registry.advance(poll=None), failure, [_deletion(pod)])


def record_poll(at: Context) -> Iterator[Step]:
    """Where we do not write the status, the Deployment keeps the time of the poll.

    This follows the roll, so that a run which is killed before the roll leaves the poll due.
    """
    for registry in at.active:
        polled_at, deployment = registry.polled_at, registry.deployment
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
    return Change(CREATED, ref, after=pod, bookkeeping=True, fails_as=olm_reason(ref))
