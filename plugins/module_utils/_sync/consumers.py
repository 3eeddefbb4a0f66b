"""Which Secrets and ConfigMaps a workload reads, whether it can be rolled, and whether it has. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from posixpath import normpath
from typing import NamedTuple

from .._engine.pods import Diagnosis, condition_of
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, DEPLOYMENT, SECRET, Obj, Ref, Resource, annotations_of
from .metadata import RESTART

STATEFUL_SET = Resource("apps/v1", "StatefulSet", "statefulsets")
DAEMON_SET = Resource("apps/v1", "DaemonSet", "daemonsets")
ARGO_ROLLOUT = Resource("argoproj.io/v1alpha1", "Rollout", "rollouts")
DEPLOYMENT_CONFIG = Resource("apps.openshift.io/v1", "DeploymentConfig", "deploymentconfigs")
OPTIONAL_WORKLOADS = (ARGO_ROLLOUT, DEPLOYMENT_CONFIG)
WORKLOADS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, *OPTIONAL_WORKLOADS)
# Not an API field. `with_template` keeps the generation of a Rollout's Deployment under this key.
_WORKLOAD_GENERATION = "workloadGeneration"


class Obstacle(NamedTuple):
    """Why a new pod template does not replace all of a workload's pods. The message is empty if it does."""

    message: str = ""
    keeps_all: bool = False


def referenced_deployment(workload: Obj, cluster: str) -> Ref | None:
    """The Deployment from which an Argo Rollout with a workloadRef takes its pod template."""
    reference = (workload.get("spec") or {}).get("workloadRef") or {}
    if reference.get("kind") != DEPLOYMENT.kind:
        return None
    return Ref(DEPLOYMENT, workload["metadata"]["namespace"], reference.get("name", ""), cluster)


def with_template(rollout: Obj, deployment: Obj) -> Obj:
    """The Rollout as its controller sees it. This is only to be judged, never to be written."""
    spec = {**rollout["spec"], "template": template_of(deployment)}
    return {**rollout, "spec": spec, _WORKLOAD_GENERATION: deployment["metadata"].get("generation")}


def template_of(workload: Obj) -> Obj:
    template = (workload.get("spec") or {}).get("template") or {}
    return {part: template.get(part) or {} for part in ("metadata", "spec")}


def may_restart(workload: Obj) -> bool:
    choices = (annotations_of(holder).get(RESTART, "") for holder in (workload, template_of(workload)))
    return all(choice.strip().lower() != "false" for choice in choices)


def _partition_of(workload: Obj) -> int:
    return ((workload["spec"].get("updateStrategy") or {}).get("rollingUpdate") or {}).get("partition") or 0


def obstacle(ref: Ref, workload: Obj) -> Obstacle:
    spec, partition = workload["spec"], _partition_of(workload)
    replicas, triggers = spec.get("replicas", 1), spec.get("triggers")
    if replicas == 0:
        return Obstacle("It is scaled to zero, so it has no pod to replace.", True)
    if spec.get("paused"):
        return Obstacle("It is paused, so its pods stay until it is resumed.", True)
    if (spec.get("updateStrategy") or {}).get("type") == "OnDelete":
        return Obstacle("Its update strategy is OnDelete, so its pods stay until they are deleted.", True)
    rolls_on_change = triggers is None or any(trigger.get("type") == "ConfigChange" for trigger in triggers)
    if ref.resource == DEPLOYMENT_CONFIG and not rolls_on_change:
        return Obstacle("It has no ConfigChange trigger, so its pods stay until `oc rollout latest`.", True)
    if partition >= replicas:
        return Obstacle(f"No pod is replaced until its partition of {partition} is lowered.", True)
    if partition:
        return Obstacle(
            f"{partition} of its {replicas} pods stay until its partition of {partition} is lowered."
        )
    return Obstacle()


def unfinished(ref: Ref, workload: Obj) -> Diagnosis | None:
    """None once the pods that its strategy replaces are new and available, as in kubectl rollout status."""
    spec, status = workload["spec"], workload.get("status") or {}
    # Argo Rollouts stores the number as text.
    if str(status.get("observedGeneration")) != str(workload["metadata"].get("generation")):
        return Diagnosis(Reason.STARTING, "its controller has not seen the change yet")
    # A change of the Deployment in its workloadRef leaves a Rollout's own generation as it is.
    referenced = workload.get(_WORKLOAD_GENERATION)
    if referenced and str(status.get("workloadObservedGeneration")) != str(referenced):
        return Diagnosis(Reason.STARTING, "its controller has not seen the change of its Deployment yet")
    if ref.resource == DAEMON_SET:
        names = ("updatedNumberScheduled", "numberAvailable", "currentNumberScheduled")
        wanted = status.get("desiredNumberScheduled", 0)
    else:
        names, wanted = ("updatedReplicas", "availableReplicas", "replicas"), spec.get("replicas", 1)
    updated, available, total = (status.get(name, 0) for name in names)
    kept = max(total, wanted) if obstacle(ref, workload).keeps_all else _partition_of(workload)
    done = updated + kept >= max(total, wanted) and available >= wanted
    counts = f"{updated} of {wanted} pods are updated, and {available} are available"
    if ref.resource == ARGO_ROLLOUT and status.get("phase") and not kept:
        # A healthy blue-green Rollout keeps its old pods for a while.
        done = status["phase"] == "Healthy"
        counts = f"it is {status['phase']}: {str(status.get('message') or counts)[:300]}"
    progress = condition_of(workload, "Progressing")
    if ref.resource == DEPLOYMENT_CONFIG and progress and not kept:
        done = done and progress.get("reason") == "NewReplicationControllerAvailable"
    if done:
        return None
    if status.get("phase") == "Degraded" or progress.get("reason") == "ProgressDeadlineExceeded":
        return Diagnosis(Reason.NOT_SERVING, f"its controller has given up; {counts}", final=True)
    if (refusal := condition_of(workload, "ReplicaFailure")).get("status") == "True":
        return Diagnosis(
            Reason.POD_REJECTED, f"its pods cannot be created: {refusal.get('message', '')[:500]}"
        )
    return Diagnosis(Reason.STARTING, counts)


def inputs_of(workload: Obj, cluster: str) -> dict[Ref, frozenset[str] | None]:
    """The Secrets and ConfigMaps that its containers read, each with the keys read, or None for all keys.

    A pull secret is not an input: running pods never use it again.
    """
    inputs: dict[Ref, frozenset[str] | None] = {}
    for resource, name, keys in _references(template_of(workload)["spec"]):
        ref = Ref(resource, workload["metadata"]["namespace"], name, cluster)
        known = inputs.get(ref, frozenset())
        inputs[ref] = None if known is None or keys is None else known | keys
    return inputs


def has_ready_pods(workload: Obj) -> bool:
    status = workload.get("status") or {}
    return bool(status.get("readyReplicas") or status.get("numberReady"))


def _references(pod: Obj) -> Iterator[tuple[Resource, str, frozenset[str] | None]]:
    containers = [*(pod.get("containers") or []), *(pod.get("initContainers") or [])]
    for container in containers:
        variables = [variable.get("valueFrom") or {} for variable in container.get("env") or []]
        for resource, name, reference in _named_in([*(container.get("envFrom") or []), *variables]):
            yield resource, name, frozenset([reference["key"]]) if "key" in reference else None
    mounts = [mount for container in containers for mount in container.get("volumeMounts") or []]
    for volume in pod.get("volumes") or []:
        sub_paths = [
            normpath(mount.get("subPath") or ".") for mount in mounts if mount["name"] == volume["name"]
        ]
        for resource, name, reference in _named_in(
            [volume, *((volume.get("projected") or {}).get("sources") or [])]
        ):
            yield resource, name, _mounted_keys(reference.get("items") or [], sub_paths)


def _named_in(holders: list[Obj]) -> Iterator[tuple[Resource, str, Obj]]:
    for holder in holders:
        for resource, stem in ((SECRET, "secret"), (CONFIG_MAP, "configMap")):
            for key in (stem, f"{stem}Ref", f"{stem}KeyRef"):
                reference = holder.get(key) or {}
                if name := reference.get("name") or reference.get("secretName"):
                    yield resource, name, reference


def _mounted_keys(items: list[Obj], sub_paths: list[str]) -> frozenset[str] | None:
    """A volume that no container mounts counts as read whole, because an injected sidecar may mount it."""
    if not sub_paths or any(path == "." or path.startswith("..") for path in sub_paths):
        return frozenset(item["key"] for item in items) or None
    if not items:
        return frozenset(sub_paths)
    return frozenset(
        item["key"]
        for item in items
        for path in sub_paths
        if f"{normpath(item['path'])}/".startswith(f"{path}/")
    )
