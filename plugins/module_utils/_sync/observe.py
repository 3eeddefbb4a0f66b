"""Reads a snapshot in few requests, without ever listing unrelated Secrets."""

from __future__ import annotations

import itertools
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Callable

from .._engine.change import DATA_FIELDS
from .._engine.names import grouped
from .._engine.parallel import attempt, parallel, together
from .._engine.read import FEW_IN_CLUSTER, Found, Reader
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import NAMESPACE, SECRET, SERVICE_ACCOUNT, Obj, Ref, Resource
from . import metadata
from .destinations import Place, Scope, address, expand
from .namespaces import Namespaces
from .ownership import is_of_this_resource
from .records import read_record
from .snapshot import Snapshot
from .spec import Rule, Spec

_FIRST_SOURCES = 4
_METADATA_BYTES = 1000
_NEVER = -1


class Clusters:
    """The readers of one run. It remembers when it read each source, so that threads can share the reads."""

    def __init__(self, reader_for: Callable[[str], Reader]) -> None:
        self.reader_for = reader_for
        self._served: dict[tuple[str, Resource], bool] = {}
        self._ticks = itertools.count()
        self._locks: dict[Ref, threading.Lock] = {}
        self._reads: dict[Ref, tuple[int, Found]] = {}

    def live(self) -> Clusters:
        """The same clusters, read afresh and past any cache."""
        live = Clusters(lambda cluster: self.reader_for(cluster).live)
        live._served = self._served
        return live

    def any_cached(self, clusters: Iterable[str]) -> bool:
        return any(reader.live is not reader for reader in map(self.reader_for, clusters))

    def serves(self, cluster: str, resource: Resource) -> bool:
        if (cluster, resource) not in self._served:
            self._served[cluster, resource] = self.reader_for(cluster).serves(resource)
        return self._served[cluster, resource]

    def tick(self) -> int:
        """A moment to pass as `after`."""
        return next(self._ticks)

    def get(self, ref: Ref, after: int = _NEVER) -> Found:
        """With `after`, the answer to a request that was sent to the server after that moment."""
        with self._locks.setdefault(ref, threading.Lock()):
            if ref not in self._reads or self._reads[ref][0] < after:
                reader = self.reader_for(ref.cluster)
                reader = reader if after == _NEVER else reader.live
                read_at = self.tick() if reader.live is reader else _NEVER
                self._reads[ref] = read_at, attempt(reader.get, ref)
            return self._reads[ref][1]

    def get_each(self, refs: Iterable[Ref], after: int = _NEVER) -> dict[Ref, Found]:
        def read(cluster: str) -> Iterable[tuple[Ref, Found]]:
            own, workers = groups[cluster], self.reader_for(cluster).concurrency
            return zip(own, parallel(lambda ref: self.get(ref, after), own, workers))

        groups = by_cluster(refs)
        return dict(itertools.chain(*parallel(read, groups, len(groups))))


def observe(
    spec: Spec,
    clusters: Clusters,
    scope: Scope,
    *,
    every_set: bool = False,
    elsewhere: Mapping[str, Namespaces] | None = None,
    familiar: bool = False,
) -> tuple[Snapshot, int]:
    """The snapshot, and the tick by which its copies were read.

    `elsewhere` is for mistyped exclusions. `familiar` says that an earlier run has found none in this scope.
    """
    snapshot = Snapshot(time.time())
    first = _first_sources(spec, scope)
    readers = {cluster: clusters.reader_for(cluster) for cluster in scope}
    together(
        *(
            partial(_read_namespaces, spec, snapshot, readers[name], name, scope[name], familiar)
            for name in scope
        ),
        *([lambda: snapshot.objects.update(clusters.get_each(first))] if first else []),
    )
    snapshot.destinations = expand(spec, {**(elsewhere or {}), **snapshot.namespaces}, scope)

    sources = _sources(spec, snapshot)
    late = _may_be_read_late(sources, snapshot)
    snapshot.objects.update(clusters.get_each(sources - late))
    # A removal lists the copies of every set, so that it can name the sets that exist.
    selector = metadata.copies_selector(None if every_set or spec.remove_set else spec.sync_set)
    places = grouped(((ref.cluster, ref.resource), ref) for ref in snapshot.destinations.rule_for)
    jobs = [
        partial(_CopyList(spec, snapshot, readers[name], name, kind, selector).read, refs, scope[name])
        for name in snapshot.namespaces
        for kind in metadata.KINDS.values()
        if (refs := places.get((name, kind), [])) or spec.prune
    ]
    together(*jobs)
    copies_read_at = clusters.tick()
    snapshot.objects.update(clusters.get_each(late))
    return snapshot, copies_read_at


def reread_sources(clusters: Clusters, snapshot: Snapshot, copies: Iterable[Ref], after: int) -> bool:
    """Makes sure that the sources of these copies were read after the copies. True if any has changed."""
    by_depth: dict[int, set[Ref]] = {}
    for rule in snapshot.destinations.with_upstream(copies):
        if rule.reads:
            by_depth.setdefault(snapshot.destinations.depth[rule], set()).update(rule.reads)
    changed = False
    # A source in a chain is a copy too, so it is read before its own source.
    for _depth, sources in sorted(by_depth.items(), reverse=True):
        found = clusters.get_each(sources, after)
        changed |= any(source != snapshot.objects[ref] for ref, source in found.items())
        snapshot.objects.update(found)
        after = clusters.tick()
    return changed


def read_records(spec: Spec, clusters: Clusters, snapshot: Snapshot, copies: Iterable[Ref]) -> None:
    """Replaces the snapshot's records by those in the namespaces of these copies."""
    values: dict[str, str] = {}

    def sharing_values(obj: Obj) -> Obj:
        return {
            **obj,
            "data": {key: values.setdefault(one, one) for key, one in (obj.get("data") or {}).items()},
        }

    snapshot.records, snapshot.unread_records = {}, {}
    options = {"labels": metadata.records_selector(spec.sync_set), "keep": sharing_values}
    for place, listed in _list_beside(clusters, SECRET, copies, **options).items():
        if isinstance(listed, Failure):
            snapshot.unread_records[place] = listed
        else:
            records = filter(None, (read_record(Ref.of(SECRET, obj, place[0]), obj) for obj in listed))
            snapshot.records.update(((record.copy, record.state), record) for record in records)


def read_accounts(clusters: Clusters, copies: Iterable[Ref]) -> dict[Place, Sequence[Obj] | Failure]:
    """The ServiceAccounts in the namespaces of these copies."""
    return _list_beside(clusters, SERVICE_ACCOUNT, copies)


def _list_beside(
    clusters: Clusters, kind: Resource, copies: Iterable[Ref], **options: Any
) -> dict[Place, Sequence[Obj] | Failure]:
    def read(cluster: str) -> dict[str, Sequence[Obj] | Failure]:
        namespaces = sorted({ref.namespace for ref in groups[cluster]})
        return clusters.reader_for(cluster).list_in(kind, namespaces, **options)

    groups = by_cluster(copies)
    lists = zip(groups, parallel(read, groups, len(groups)))
    return {(cluster, namespace): listed for cluster, found in lists for namespace, listed in found.items()}


def by_cluster(refs: Iterable[Ref]) -> dict[str, list[Ref]]:
    return grouped((ref.cluster, ref) for ref in sorted(refs))


def _first_sources(spec: Spec, scope: Scope) -> list[Ref]:
    """These are read beside the namespaces, to learn whether sources can be read and how large they are."""
    wide = {cluster for cluster, only in scope.items() if only is None}
    rules = [rule for rule in spec.rules if not wide.isdisjoint(rule.clusters)]
    if spec.remove_set or (len(rules) == 1 and _is_one_local_copy(rules[0])):
        return []
    return list(dict.fromkeys(ref for rule in rules for ref in rule.reads))[:_FIRST_SOURCES]


def _is_one_local_copy(rule: Rule) -> bool:
    """Reading its source early would cost a second connection, and a second read before the write."""
    clusters = {*rule.clusters, *(ref.cluster for ref in rule.reads)}
    return rule.selection.is_plain and len(rule.selection.names) == len(rule.reads) == len(clusters) == 1


def _sources(spec: Spec, snapshot: Snapshot) -> set[Ref]:
    """The planned rules' sources, and any other that may be a destination under a second cluster name."""
    if spec.remove_set:
        return set()
    sources = {ref for rule in snapshot.destinations.rules for ref in rule.reads}
    if others := spec.reads - sources:
        addresses = set(map(address, snapshot.destinations.rule_for))
        sources.update(ref for ref in others if address(ref) in addresses)
    return sources


def _may_be_read_late(sources: set[Ref], snapshot: Snapshot) -> set[Ref]:
    """A source that is read after its copies needs no second read before they are written."""
    if any(isinstance(found, Failure) for found in snapshot.objects.values()):
        return set()
    rule_for = snapshot.destinations.rule_for
    copies = Counter(ref for rule in rule_for.values() for ref in rule.reads)
    # The size of a source with many copies sets the page size of their list. A link of a chain is a copy.
    return {ref for ref in sources if copies[ref] <= FEW_IN_CLUSTER and ref not in rule_for}


def _read_namespaces(
    spec: Spec, snapshot: Snapshot, reader: Reader, cluster: str, only: frozenset[str] | None, familiar: bool
) -> None:
    selections = {rule.selection for rule in spec.rules if cluster in rule.clusters}
    names = {name for selection in selections for name in selection.names}
    open_ended = any(selection.is_open_ended for selection in selections)
    # It takes all namespaces to tell whether an exclusion is mistyped.
    if only is not None and (familiar or not any(any(selection.exclusions()) for selection in selections)):
        names, open_ended = set(filter(spec.allows, only)), False
    elif open_ended and spec.allowed_names is not None:
        names, open_ended = set(spec.allowed_names), False

    unlisted = None
    if open_ended or len(names) > FEW_IN_CLUSTER:
        listed = attempt(reader.list, NAMESPACE, metadata_only=True, keep=_name_and_labels)
        if not isinstance(listed, Failure):
            by_name = {item["metadata"]["name"]: item for item in listed}
            snapshot.namespaces[cluster] = Namespaces(by_name, complete=True)
            return
        if not _is_forbidden(listed):
            snapshot.cluster_failures[cluster] = listed
            return
        unlisted = listed
    refs = [Ref(NAMESPACE, "", name, cluster) for name in sorted(names)]
    first, rest = refs[:FEW_IN_CLUSTER], refs[FEW_IN_CLUSTER:]
    found = reader.get_many(first)
    if rest and all(map(_is_forbidden, found.values())) and not any(one.selector for one in selections):
        # An identity that may read none of the first few is not made to ask for each of the rest.
        found.update(dict.fromkeys(rest, found[first[0]]))
    elif rest:
        found.update(reader.get_many(rest, cluster_wide=False))
    if failures := [item for item in found.values() if isinstance(item, Failure) and not _is_forbidden(item)]:
        snapshot.cluster_failures[cluster] = failures[0]
    else:
        seen = {ref.name: item for ref, item in found.items() if item is not None}
        snapshot.namespaces[cluster] = Namespaces(seen, unlisted if open_ended else None)


def _name_and_labels(namespace: Obj) -> Obj:
    fields = namespace["metadata"]
    return {
        "metadata": {
            key: fields[key]
            for key in ("name", "labels", "creationTimestamp", "deletionTimestamp")
            if key in fields
        }
    }


def _is_forbidden(found: object) -> bool:
    return isinstance(found, Failure) and found.reason == Reason.FORBIDDEN


class _CopyList:
    """Reads the destinations of one kind in one cluster into the snapshot.

    Our copies come from a list by label. That says nothing about a foreign object in the way, so the
    destinations that are still unknown are then read by name.
    """

    def __init__(
        self, spec: Spec, snapshot: Snapshot, reader: Reader, cluster: str, kind: Resource, selector: str
    ) -> None:
        self._spec, self._snapshot, self._reader = spec, snapshot, reader
        self._cluster, self._kind, self._selector = cluster, kind, selector
        self._unread: set[Ref] = set()
        self._places: set[str] = set()  # The namespaces that hold a destination.
        self._bytes_by_name: dict[str, int] = {}
        self._values: dict[str, str] = {}
        self._cluster_wide = True

    def read(self, refs: Sequence[Ref], only: frozenset[str] | None) -> None:
        for ref in refs:
            self._expect(ref)
        many = len(self._unread) > FEW_IN_CLUSTER and len({ref.name for ref in self._unread}) > 2
        if self._spec.prune or many:
            self._list_by_label(only)
        found = self._reader.get_many(
            self._unread,
            item_bytes=self._bytes_by_name,
            keep=self._sharing_values,
            cluster_wide=self._cluster_wide,
        )
        self._snapshot.objects.update(found)

    def _expect(self, ref: Ref) -> None:
        objects, namespaces = self._snapshot.objects, self._snapshot.namespaces[ref.cluster]
        if not namespaces.exists(ref.namespace):
            return
        self._places.add(ref.namespace)
        if self._spec.remove_set or namespaces.is_terminating(ref.namespace) or ref in objects:
            return
        rule = self._snapshot.destinations.rule_for[ref]
        sources = [one.inline or objects.get(one.ref) for one in rule.sources if not rule.absent]
        if failure := next((source for source in sources if isinstance(source, Failure)), None):
            # Nothing can be done here, and a server that refuses the source is likely to refuse each copy.
            objects[ref] = failure
            return
        self._unread.add(ref)
        if any(sources) and ref.name not in self._bytes_by_name:
            parts = (one.get(name) or {} for one in sources if isinstance(one, dict) for name in DATA_FIELDS)
            values = [value or "" for part in parts for value in part.values()]
            self._bytes_by_name[ref.name] = _METADATA_BYTES + sum(map(len, values))
            self._values.update((value, value) for value in values)

    def _list_by_label(self, only: frozenset[str] | None) -> None:
        spec, sizes = self._spec, self._bytes_by_name.values()
        item_bytes = sum(sizes) // len(sizes) if sizes else _METADATA_BYTES
        options: Obj = {"labels": self._selector, "item_bytes": item_bytes, "keep": self._keep}
        namespaces: Collection[str] = self._places
        if only is not None:
            namespaces = list(filter(spec.allows, only))
        elif spec.allowed_names is None:
            listed = attempt(self._reader.list, self._kind, **options)
            if not (isinstance(listed, Failure) and _is_forbidden(listed)):
                self._add(listed)
                return
            self._cluster_wide = False
            if not spec.rules:
                advice = "Grant that, or name the namespaces in allowed_namespaces."
                self._add(Failure(listed.reason, f"{listed.message} {advice}"))
            elif spec.prune and namespaces:
                self._snapshot.warnings.append(
                    f"Without the right to list {self._kind.plural} cluster-wide, unwanted copies were looked"
                    " for only in the namespaces that the rules select. Name all that may hold copies in"
                    " allowed_namespaces."
                )
        elif spec.prune:
            namespaces = spec.allowed_names
        lists = self._reader.list_in(
            self._kind, sorted(namespaces), cluster_wide=self._cluster_wide, **options
        )
        for namespace, listed in lists.items():
            if not _is_forbidden(listed) or self._must_see(namespace):
                self._add(listed)

    def _must_see(self, namespace: str) -> bool:
        """A Role may leave out a kind that no rule writes, and `list` where there are only sources."""
        rules = self._spec.rules
        if not rules or namespace in self._places:
            return True
        if any(source.namespace == namespace for rule in rules for source in rule.objects):
            return False
        return any(rule.resource == self._kind and self._cluster in rule.clusters for rule in rules)

    def _add(self, listed: Sequence[Obj] | Failure) -> None:
        if isinstance(listed, Failure):
            if self._spec.prune:
                self._snapshot.cluster_failures.setdefault(self._cluster, listed)
            return
        for obj in listed:
            ref = Ref.of(self._kind, obj, self._cluster)
            if self._spec.prune and self._is_this_tasks(ref, obj):
                self._snapshot.inventory[ref] = obj
            elif self._spec.prune and self._spec.allows(ref.namespace) and (record := read_record(ref, obj)):
                ours = metadata.sync_set_of(obj) == self._spec.sync_set
                self._snapshot.listed_records += [record] if ours else []
            if ref in self._unread:
                self._unread.remove(ref)
                self._snapshot.objects[ref] = obj

    def _is_this_tasks(self, ref: Ref, obj: Obj) -> bool:
        spec = self._spec
        return (
            spec.allows(ref.namespace) and metadata.is_copy(ref, obj) and is_of_this_resource(ref, obj, spec)
        )

    def _keep(self, obj: Obj) -> Obj | None:
        wanted = self._spec.prune or Ref.of(self._kind, obj, self._cluster) in self._unread
        return self._sharing_values(obj) if wanted else None

    def _sharing_values(self, obj: Obj) -> Obj:
        """Equal values become one string, so a thousand copies of a 1 MiB Secret take 1 MiB."""
        shared = dict(obj)
        for name in filter(obj.get, DATA_FIELDS):
            shared[name] = {
                key: self._values.setdefault(value or "", value or "") for key, value in obj[name].items()
            }
        return shared
