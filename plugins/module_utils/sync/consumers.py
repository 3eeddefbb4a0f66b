"""Finds the workloads that use a copy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from posixpath import normpath
from typing import Callable

from ..engine.parallel import attempt, parallel
from ..kube.client import Client
from ..kube.errors import Failure
from ..kube.resources import CONFIG_MAP, DEPLOYMENT, SECRET, Obj, Ref, Resource, is_terminating

WORKLOADS = (DEPLOYMENT, Resource("apps/v1", "StatefulSet", "statefulsets"), Resource("apps/v1", "DaemonSet", "daemonsets"))
_FEW_NAMESPACES = 2


class Consumers:
    """The workloads of the copies that have been looked up so far."""

    def __init__(self) -> None:
        self.users: dict[Ref, list[Ref] | Failure] = {}
        self.workloads: dict[Ref, Obj] = {}

    def look_up(self, copies: Iterable[Ref], client_for: Callable[[str], Client]) -> None:
        by_cluster: dict[str, set[Ref]] = {}
        for ref in copies:
            if ref not in self.users:
                by_cluster.setdefault(ref.cluster, set()).add(ref)
        parallel(lambda name: self._look_up_in(client_for(name), name, by_cluster[name]), by_cluster, len(by_cluster))

    def _look_up_in(self, client: Client, cluster: str, copies: set[Ref]) -> None:
        namespaces = sorted({ref.namespace for ref in copies})

        def list_in(resource: Resource, namespace: str) -> list[Obj] | Failure:
            def keep(workload: Obj) -> Obj | None:
                return None if copies.isdisjoint(inputs_of(workload, cluster)) or is_terminating(workload) else workload

            return attempt(lambda: client.list(resource, namespace, fresh=True, keep=keep))

        def list_kind(resource: Resource) -> dict[str, list[Obj] | Failure]:
            if len(namespaces) > _FEW_NAMESPACES:
                listed = list_in(resource, "")
                if not (isinstance(listed, Failure) and listed.reason == "Forbidden"):
                    return {"": listed}
            return dict(zip(namespaces, parallel(partial(list_in, resource), namespaces, client.connection.concurrency)))

        users: dict[Ref, list[Ref]] = {ref: [] for ref in copies}
        failures: dict[str, Failure] = {}
        for resource, by_namespace in zip(WORKLOADS, parallel(list_kind, WORKLOADS, len(WORKLOADS))):
            for namespace, listed in by_namespace.items():
                if isinstance(listed, Failure):
                    failures.setdefault(namespace, listed)
                    continue
                for workload in listed:
                    ref = Ref.of(resource, workload, cluster)
                    self.workloads[ref] = workload
                    for copy in copies.intersection(inputs_of(workload, cluster)):
                        users[copy].append(ref)
        for copy in copies:
            self.users[copy] = failures.get("") or failures.get(copy.namespace) or users[copy]


def inputs_of(workload: Obj, cluster: str) -> dict[Ref, frozenset[str] | None]:
    """The Secrets and ConfigMaps that its containers read, each with the keys that they read, or None for all keys.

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
        sub_paths = [normpath(mount.get("subPath") or ".") for mount in mounts if mount["name"] == volume["name"]]
        for resource, name, reference in _named_in([volume, *((volume.get("projected") or {}).get("sources") or [])]):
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
    return frozenset(item["key"] for item in items for path in sub_paths if f"{normpath(item['path'])}/".startswith(f"{path}/"))
