"""Reads which version a pod or a pod template runs, and tells the current pods from those left over."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._engine.pods import (
    condition_of,
    container_statuses,
    containers_of,
    is_leaving,
    is_ready,
    is_serving,
    seconds_since,
)
from .._kube.resources import Obj, annotations_of, labels_of
from . import metadata
from .comparing import alike
from .model import CONFIGMAP, FILES, IMAGE

_TEMPLATE_HASH = "pod-template-hash"


class Rollout(NamedTuple):
    current: list[Obj]
    others: list[Obj]
    replica_set: Obj | None = None
    retried_at: str = ""
    old_served: bool = False  # The Deployment was available at some time since the update.

    @property
    def pod(self) -> Obj | None:
        """The pod to judge. It prefers one that is not terminating, then a ready one, then the newest."""
        return max(
            reversed(self.current),
            key=lambda pod: (not is_leaving(pod), is_ready(pod), pod["metadata"]["creationTimestamp"]),
            default=None,
        )

    def rejected_for(self, now: float) -> float:
        """The seconds since the ReplicaSet's pods were first refused, or since we last made it try again."""
        first = condition_of(self.replica_set, "ReplicaFailure").get("lastTransitionTime")
        return min((seconds_since(moment, now) for moment in (first, self.retried_at) if moment), default=0)

    @property
    def serving(self) -> bool:
        return any(map(is_serving, self.current))

    @property
    def old_answering(self) -> list[Obj]:
        return [pod for pod in self.others if is_ready(pod)]

    @property
    def old_running(self) -> list[Obj]:
        """Also those that are starting again, as after a drain, even if no node has taken them yet."""
        return [
            pod
            for pod in self.others
            if is_ready(pod) or ((self.old_served or container_statuses(pod)) and not is_leaving(pod))
        ]


def rollout_of(deployment: Obj | None, replica_sets: Sequence[Obj], pods: Sequence[Obj]) -> Rollout:
    """The current pods are those of the ReplicaSet that has the Deployment's template. A status may lag."""
    owned = (one for one in replica_sets if metadata.is_owned_by(one, deployment))
    replica_set = next((one for one in owned if deployment and _has_template(one, deployment)), None)
    current = [pod for pod in pods if metadata.is_owned_by(pod, replica_set)]
    others = [pod for pod in pods if not metadata.is_owned_by(pod, replica_set)]
    available = condition_of(deployment, "Available")
    old_served = replica_set is not None and (
        available.get("status") == "True"
        or available.get("lastTransitionTime", "") > replica_set["metadata"]["creationTimestamp"]
    )
    retried_at = annotations_of(deployment).get(metadata.RETRIED_AT, "")
    return Rollout(current, others, replica_set, retried_at, old_served)


def _has_template(replica_set: Obj, deployment: Obj) -> bool:
    theirs, ours = replica_set["spec"]["template"], deployment["spec"]["template"]
    labels = {key: value for key, value in labels_of(theirs).items() if key != _TEMPLATE_HASH}
    if (labels, annotations_of(theirs)) != (labels_of(ours), annotations_of(ours)):
        return False
    return alike(theirs["spec"], ours["spec"])


def is_our_pod(pod: Obj) -> bool:
    return metadata.CATALOG in labels_of(pod)


def images(pod_spec: Obj) -> list[str]:
    return [container["image"] for container in containers_of(pod_spec)]


def was_edited(rollout: Rollout) -> bool:
    """Whether someone gave the running pod another image. A webhook would do so before the pod starts."""
    pod, replica_set = rollout.pod, rollout.replica_set
    if not pod or not replica_set or is_leaving(pod):
        return False
    # Before Kubernetes 1.33 a pod has no generation, and an edit shows only in the restart that it causes.
    restarted = is_ready(pod) and any(status.get("restartCount") for status in container_statuses(pod))
    if pod["metadata"].get("generation", 2 if restarted else 1) == 1:
        return False
    return not set(images(replica_set["spec"]["template"]["spec"])) <= set(images(pod["spec"]))


def config_map_of(pod: Obj) -> str:
    """The ConfigMap that the pod's server reads; empty for an image source's."""
    command = pod["spec"]["containers"][0].get("command") or []
    return command[2] if command[:2] == ["configmap-server", "-c"] and command[2:] else ""


def template_of(deployment: Obj | None) -> Obj | None:
    return deployment["spec"]["template"] if deployment else None


def content_in(pod: Obj | None) -> str:
    """The digest of the content that a pod or a pod template of ours serves; empty for an image."""
    return annotations_of(pod).get(metadata.CONTENT, "")


def image_id(pod: Obj | None) -> str:
    """The imageID of the container that brings the catalog; empty until the kubelet has created it."""
    by_name = {status["name"]: status.get("imageID", "") for status in container_statuses(pod or {})}
    names = ("extract-content", "registry-server", "configmap-registry-server")
    return next((by_name[name] for name in names if name in by_name), "")


def source_type_of(pod: Obj) -> str:
    """For a pod or a pod template of ours."""
    if config_map_of(pod):
        return CONFIGMAP
    return FILES if metadata.CONTENT in annotations_of(pod) else IMAGE


def reads_users_config_map(pod: Obj | None) -> bool:
    """The pods of release 0.1.0 do. Later ones read a copy that is named by its digest."""
    name = config_map_of(pod) if pod else ""
    return bool(name) and not name.endswith(f"-{content_in(pod)}-0")


def catalog_image(template: Obj) -> str:
    """The image with the content, also if it is extracted."""
    spec = template["spec"]
    extracting = [one for one in spec.get("initContainers", []) if one["name"] == "extract-content"]
    return (extracting or spec["containers"])[0]["image"]


def given_image(template: Obj) -> str:
    """The image as the catalog named it when this pod template was written."""
    return annotations_of(template).get(metadata.PINNED, "").partition("@")[0] or catalog_image(template)


def pinned(image: str, digest: str) -> str:
    """Without the tag, which some container runtimes refuse beside a digest."""
    folder, slash, name = image.rpartition("/")
    return f"{folder}{slash}{name.partition(':')[0]}@{digest}" if digest else image


def version_in(template: Obj) -> str:
    """The digest of the content that a pod template of ours serves, or else its image."""
    return content_in(template) or catalog_image(template)
