"""Reads the workloads that use copies: once to restart them, and then until they are ready."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from .._engine.mirror import Mirror
from .._engine.names import grouped
from .._engine.parallel import attempt, parallel, together
from .._engine.pods import oldest_first
from .._engine.read import Reader
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import EVENT, POD, Obj, Ref, Resource, annotations_of, is_terminating, labels_of
from .consumers import (
    OPTIONAL_WORKLOADS,
    WORKLOADS,
    inputs_of,
    may_restart,
    referenced_deployment,
    template_of,
    unfinished,
    with_template,
)
from .metadata import RESTARTED_FOR
from .observe import Clusters, by_cluster
from .plan_wait import Suspect, Workloads, diagnose_pod, suspect
from .snapshot import Snapshot

# In more namespaces than this, one watch covers the cluster.
_MAX_NAMESPACE_WATCHES = 2
_POLL_SECONDS = 1.0
# A bad value usually breaks many workloads at once, so looking at the pods of a few at a time finds it.
_DIAGNOSED_AT_ONCE = 3


def read_consumers(clusters: Clusters, snapshot: Snapshot, copies: Iterable[Ref]) -> None:
    """Adds the workloads that use these copies. Live, because a workload that is missed would never roll."""

    def read(cluster: str) -> None:
        def keep(workload: Obj) -> Obj | None:
            if referenced_deployment(workload, cluster):  # Its Deployment shows what it uses.
                return None if is_terminating(workload) else workload
            used = not users.keys().isdisjoint(inputs_of(workload, cluster))
            return workload if used and may_restart(workload) and not is_terminating(workload) else None

        def list_kind(kind: Resource) -> Mapping[str, Sequence[Obj] | Failure]:
            served = kind not in OPTIONAL_WORKLOADS or attempt(clusters.serves, cluster, kind)
            if isinstance(served, Failure):
                return dict.fromkeys(namespaces, served)
            return reader.list_in(kind, namespaces, keep=keep) if served else {}

        users: dict[Ref, dict[Ref, Obj]] = {ref: {} for ref in refs[cluster]}
        reader, namespaces = clusters.reader_for(cluster).live, sorted({ref.namespace for ref in users})
        failures: dict[str, Failure] = {}
        found: dict[Ref, Obj] = {}
        for kind, lists in zip(WORKLOADS, together(*(partial(list_kind, kind) for kind in WORKLOADS))):
            for namespace, listed in lists.items():
                if not isinstance(listed, Failure):
                    found.update((Ref.of(kind, workload, cluster), workload) for workload in listed)
                elif kind in OPTIONAL_WORKLOADS and listed.reason == Reason.FORBIDDEN:
                    # Many clusters serve these kinds without any team using them.
                    snapshot.unlisted_kinds.add(kind)
                else:
                    failures.setdefault(namespace, listed)
        for user, workload in _restartable(found).items():
            for copy in users.keys() & inputs_of(workload, cluster):
                users[copy][user] = workload
        snapshot.consumers.update((ref, failures.get(ref.namespace) or users[ref]) for ref in users)

    refs = by_cluster(ref for ref in copies if ref not in snapshot.consumers)
    parallel(read, refs, len(refs))


def _restartable(workloads: Mapping[Ref, Obj]) -> dict[Ref, Obj]:
    """A Rollout rolls whenever the Deployment in its workloadRef does, so either can opt out for both."""
    sources = {ref: referenced_deployment(workload, ref.cluster) for ref, workload in workloads.items()}
    spared = {source for ref, source in sources.items() if source and not may_restart(workloads[ref])}
    return {
        ref: with_template(workloads[ref], workloads[source]) if source else workloads[ref]
        for ref, source in sources.items()
        if (source or ref) in workloads and (source or ref) not in spared
    }


def read_restarted(clusters: Clusters, snapshot: Snapshot, copies: Collection[Ref]) -> Workloads:
    """The consumers that we have restarted at some time and that have not finished rolling."""
    read_consumers(clusters, snapshot, copies)
    rolling = {
        ref: workload
        for users in map(snapshot.consumers.get, copies)
        for ref, workload in (users.items() if isinstance(users, dict) else ())
        if RESTARTED_FOR in annotations_of(template_of(workload)) and unfinished(ref, workload)
        if workload["spec"].get("replicas") != 0  # Pods with its template may be a Rollout's.
    }
    return Workloads(rolling, _suspects(clusters, rolling, events=True))


class WorkloadWatch:
    """Follows some workloads with one watch for each kind and cluster. Where it may not watch, it polls."""

    def __init__(self, clusters: Clusters, refs: Collection[Ref], timeout: float) -> None:
        self._clusters, self._deadline = clusters, time.monotonic() + timeout
        self._kinds: list[_KindWatch] = []
        self._followed: set[Ref] = set()
        self._follow(refs)
        self._diagnosed_at = dict.fromkeys(refs, 0.0)
        self._next_diagnosis = time.monotonic() + _POLL_SECONDS

    def read(self, waiting: Collection[Ref]) -> Workloads:
        """The last read explains a timeout, so it always looks at pods, and at their events."""
        last = time.monotonic() >= self._deadline
        objects = self._objects()
        if not last and time.monotonic() < self._next_diagnosis:
            return Workloads(objects, {})
        rolling = {
            ref: workload
            for ref in sorted(waiting, key=self._diagnosed_at.__getitem__)
            if isinstance(workload := objects.get(ref), dict) and unfinished(ref, workload)
        }
        chosen = dict(list(rolling.items())[: _DIAGNOSED_AT_ONCE * (5 if last else 1)])
        suspects = _suspects(self._clusters, chosen, events=last)
        self._diagnosed_at.update(dict.fromkeys(chosen, time.monotonic()))
        self._next_diagnosis = time.monotonic() + _POLL_SECONDS * max(1, len(chosen))
        return Workloads(objects, suspects, last)

    def close(self) -> None:
        for kind in self._kinds:
            kind.close()

    def _follow(self, refs: Collection[Ref]) -> None:
        groups = grouped(((ref.cluster, ref.resource), ref) for ref in refs)
        self._followed.update(refs)
        self._kinds += [
            _KindWatch(self._clusters.reader_for(cluster).live, cluster, kind, set(members))
            for (cluster, kind), members in groups.items()
        ]

    def _objects(self) -> dict[Ref, Obj | Failure]:
        """Also follows the Deployments that Rollouts name in their workloadRef."""
        parts = parallel(_KindWatch.read, self._kinds, len(self._kinds))
        objects = {ref: found for part in parts for ref, found in part.items()}
        referring = [
            (ref, found, source)
            for ref, found in objects.items()
            if isinstance(found, dict) and (source := referenced_deployment(found, ref.cluster))
        ]
        if unfollowed := {source for _ref, _rollout, source in referring} - self._followed:
            self._follow(unfollowed)
            return self._objects()
        for ref, rollout, source in referring:
            if deployment := objects.get(source):
                objects[ref] = (
                    deployment if isinstance(deployment, Failure) else with_template(rollout, deployment)
                )
        return objects


class _KindWatch:
    def __init__(self, reader: Reader, cluster: str, kind: Resource, refs: Collection[Ref]) -> None:
        self._reader, self._cluster, self._kind, self._refs = reader, cluster, kind, refs
        self._namespaces = sorted({ref.namespace for ref in refs})
        scopes = self._namespaces if len(self._namespaces) <= _MAX_NAMESPACE_WATCHES else [""]
        self._mirrors: list[Mirror] = [reader.mirror(kind, scope, self._is_wanted) for scope in scopes]
        self._found: dict[Ref, Obj | Failure] = {}
        self._read_at = -math.inf

    def read(self) -> dict[Ref, Obj | Failure]:
        watching = self._mirrors and all(mirror.is_watching for mirror in self._mirrors)
        if watching or time.monotonic() - self._read_at >= _POLL_SECONDS:
            listed = attempt(self._list)
            self._read_at = time.monotonic()
            if isinstance(listed, Failure):
                self._found = dict.fromkeys(self._refs, listed)
            else:
                self._found = {Ref.of(self._kind, obj, self._cluster): obj for obj in listed}
        return self._found

    def close(self) -> None:
        for mirror in self._mirrors:
            mirror.close()

    def _list(self) -> list[Obj]:
        try:
            if self._mirrors:
                return [obj for mirror in self._mirrors for obj in mirror.read()]
        except Failure as failure:
            if failure.reason != Reason.FORBIDDEN:
                raise
            self.close()
            self._mirrors = []
        objects: list[Obj] = []
        for listed in self._reader.list_in(self._kind, self._namespaces, cluster_wide=False).values():
            if isinstance(listed, Failure):
                raise listed
            objects += filter(self._is_wanted, listed)
        return objects

    def _is_wanted(self, obj: Obj) -> bool:
        return Ref.of(self._kind, obj, self._cluster) in self._refs and not is_terminating(obj)


def _suspects(
    clusters: Clusters, workloads: Mapping[Ref, Obj], *, events: bool
) -> dict[Ref, Suspect | Failure]:
    """Without the right to list pods or events, a workload is judged by its own status."""

    def read(ref: Ref) -> Suspect | Failure | None:
        reader, template = clusters.reader_for(ref.cluster).live, template_of(workloads[ref])
        selector = ",".join(f"{key}={value}" for key, value in labels_of(template).items())
        pods = attempt(reader.list, POD, ref.namespace, labels=selector)
        if isinstance(pods, Failure):
            return pods
        if not (pod := suspect(workloads[ref], pods)):
            return None
        fault = diagnose_pod(pod, [], time.time())
        if not (events or (fault and not fault.is_starting)):
            return Suspect(pod, [])
        about = f"involvedObject.uid={pod['metadata']['uid']}"
        listed = attempt(reader.list, EVENT, ref.namespace, fields=about)
        return Suspect(pod, [] if isinstance(listed, Failure) else oldest_first(listed))

    found = parallel(read, workloads, 8)
    return {ref: one for ref, one in zip(workloads, found) if one}
