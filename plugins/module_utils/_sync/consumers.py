"""Which Secrets and ConfigMaps a workload reads."""

from __future__ import annotations

from collections.abc import Iterator
from posixpath import normpath

from .._kube.resources import CONFIG_MAP, DEPLOYMENT, SECRET, Obj, Ref, Resource

WORKLOADS = (
    DEPLOYMENT,
    Resource("apps/v1", "StatefulSet", "statefulsets"),
    Resource("apps/v1", "DaemonSet", "daemonsets"),
)


def inputs_of(workload: Obj, cluster: str) -> dict[Ref, frozenset[str] | None]:
    """The Secrets and ConfigMaps that its containers read, each with the keys read, or None for all keys.

    A pull secret is not an input: running pods never use it again.
    """
    inputs: dict[Ref, frozenset[str] | None] = {}
    for resource, name, keys in _references(workload["spec"]["template"]["spec"]):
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
