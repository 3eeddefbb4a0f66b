"""Tells the pods that run the wanted version of a catalog from those that are left over."""

from __future__ import annotations

from typing import NamedTuple

from .._engine.pods import condition_of, container_statuses, is_leaving, is_ready, is_serving, seconds_since
from .._kube.resources import Obj, annotations_of, labels_of
from . import metadata
from .comparing import alike, olms_image, pruned
from .model import CONFIGMAP, FILES, IMAGE, Catalog
from .snapshot import Namespace, Registry

OLM_CONTENT_VERSION = "olm.configMapResourceVersion"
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
        ranked = sorted(
            self.current,
            key=lambda pod: (not is_leaving(pod), is_ready(pod), pod["metadata"]["creationTimestamp"]),
        )
        return ranked[-1] if ranked else None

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


def our_rollout(registry: Registry, deployment: Obj | None) -> Rollout:
    """The current pods are those of the ReplicaSet that has the Deployment's template. A status may lag."""
    owned = (candidate for candidate in registry.replica_sets if metadata.is_owned_by(candidate, deployment))
    replica_set = next(
        (candidate for candidate in owned if deployment and _has_template(candidate, deployment)), None
    )
    pods = registry.pods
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


def olm_rollout(registry: Registry) -> Rollout:
    pods = registry.pods
    current = [
        pod
        for pod in pods
        if not is_our_pod(pod) and _fits_for_olm(pod, registry.catalog, registry.namespace)
    ]
    return Rollout(current, [pod for pod in pods if pod not in current])


def is_our_pod(pod: Obj) -> bool:
    return metadata.CATALOG in labels_of(pod)


def _fits_for_olm(pod: Obj, catalog: Catalog, namespace: Namespace) -> bool:
    """Whether OLM's pod has what the catalog asks for. OLM compares a hash that only Go can compute."""
    spec, config = pod["spec"], catalog.pod_config
    if catalog.source_type == CONFIGMAP:
        content = namespace.get(catalog.content) or {"metadata": {}}
        return labels_of(pod).get(OLM_CONTENT_VERSION) == content["metadata"].get("resourceVersion")
    return (
        (olms_image(catalog, namespace.get(catalog.ref)) or catalog.spec.get("image")) in images(spec)
        and ("extractContent" in config) <= bool(spec.get("initContainers"))
        and config.get("nodeSelector", {}).items() <= spec.get("nodeSelector", {}).items()
        and all(
            pruned(toleration) in spec.get("tolerations", []) for toleration in config.get("tolerations", [])
        )
    )


def images(pod_spec: Obj) -> list[str]:
    return [
        container["image"] for container in [*pod_spec.get("initContainers", []), *pod_spec["containers"]]
    ]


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


def served_content(deployment: Obj | None) -> str:
    return annotations_of(template_of(deployment)).get(metadata.CONTENT, "")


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
    """As the pods of release 0.1.0 do. Later ones read a copy that is named by its digest."""
    name = config_map_of(pod) if pod else ""
    return bool(name) and not name.endswith(f"-{annotations_of(pod).get(metadata.CONTENT)}-0")


def catalog_image(template: Obj) -> str:
    """The image with the content, also if it is extracted."""
    spec = template["spec"]
    extracting = [one for one in spec.get("initContainers", []) if one["name"] == "extract-content"]
    return (extracting or spec["containers"])[0]["image"]


def version_in(template: Obj) -> str:
    """The digest of the content that a pod template of ours serves, or else its image."""
    return annotations_of(template).get(metadata.CONTENT) or catalog_image(template)


def earlier_versions(registry: Registry, wanted: str | None) -> list[str]:
    """What there is to go back to once `wanted` is rolled out, oldest first: digests of content, or images.

    A version that failed while an older one served is left out, and so is one that a rollback leaves.
    With None for `wanted`, the Deployment's own version stays the wanted one.
    """
    template, kind = template_of(registry.deployment), registry.catalog.source_type
    if template is None or source_type_of(template) != kind:
        return []
    history = annotations_of(registry.deployment).get(metadata.HISTORY, "").split()
    current = version_in(template)
    rollout = our_rollout(registry, registry.deployment)
    has_failed = not rollout.serving and bool(rollout.old_running)
    is_fixed = "@" in current if kind == IMAGE else not reads_users_config_map(template)
    if wanted is not None and is_fixed and not (has_failed or registry.rolls_back):
        history = [*(one for one in history if one != current), current]
    # Even with keep_versions at 1, the last good version is needed until the wanted one serves.
    return [one for one in history if one != wanted][-max(1, registry.settings.keep_versions - 1) :]
