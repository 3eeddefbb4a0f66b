"""Finds the workloads that use a copy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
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


def inputs_of(workload: Obj, cluster: str) -> set[Ref]:
    """The Secrets and ConfigMaps that its containers read. A pull secret is not one: running pods never use it again."""
    namespace = workload["metadata"]["namespace"]
    return {
        Ref(resource, namespace, name, cluster) for resource, name in _references(workload["spec"]["template"]["spec"]) if name
    }


def has_ready_pods(workload: Obj) -> bool:
    status = workload.get("status") or {}
    return bool(status.get("readyReplicas") or status.get("numberReady"))


def _references(pod: Obj) -> Iterator[tuple[Resource, str | None]]:
    holders: list[Obj] = []
    for volume in pod.get("volumes") or []:
        holders += [volume, *((volume.get("projected") or {}).get("sources") or [])]
    for container in [*(pod.get("containers") or []), *(pod.get("initContainers") or [])]:
        holders += container.get("envFrom") or []
        holders += [variable.get("valueFrom") or {} for variable in container.get("env") or []]
    for holder in holders:
        for resource, stem in ((SECRET, "secret"), (CONFIG_MAP, "configMap")):
            for key in (stem, f"{stem}Ref", f"{stem}KeyRef"):
                if reference := holder.get(key):
                    yield resource, reference.get("name") or reference.get("secretName")
