"""Finds what stands at the destinations of one cluster in few requests, without ever listing unrelated Secrets.

Our copies come from one list by label. That says nothing about a foreign object in the way, so each destination still
unknown is then looked up: a common name by one list of that name, the rest one by one.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property, partial

from ..engine.content import DATA_FIELDS
from ..engine.parallel import attempt, parallel
from ..kube.client import Client
from ..kube.errors import Failure
from ..kube.resources import Obj, Ref, Resource
from . import marks
from .rules import KINDS, Request

# Up to this many objects are fetched one by one. A list makes the server read every object of the kind, which costs more.
FEW = 32
_MAX_NAME_LISTS = 20
_METADATA_BYTES = 1000


class CopyReader:
    def __init__(self, request: Request, client: Client, cluster: str, sync_set: str | None) -> None:
        self._request, self._client, self._cluster = request, client, cluster
        self._selector = marks.copies_selector(sync_set)
        self._unread: dict[Resource, set[Ref]] = {resource: set() for resource in KINDS.values()}
        self._places: dict[Resource, set[str]] = {resource: set() for resource in KINDS.values()}
        self._sizes: dict[tuple[Resource, str], int] = {}
        self._values: dict[str, str] = {}
        self._may_list_everywhere = dict.fromkeys(KINDS.values(), True)
        self.objects: dict[Ref, Obj | Failure | None] = {}
        self.inventory: dict[Ref, Obj] = {}
        self.inventory_failure: Failure | None = None
        self.warnings: list[str] = []

    def expect(self, ref: Ref, source: Obj | None, *, read: bool) -> None:
        self._places[ref.resource].add(ref.namespace)
        if read:
            self._unread[ref.resource].add(ref)
        if source and (ref.resource, ref.name) not in self._sizes:
            values = [value or "" for name in DATA_FIELDS for value in (source.get(name) or {}).values()]
            self._sizes[ref.resource, ref.name] = _METADATA_BYTES + sum(map(len, values))
            self._values.update((value, value) for value in values)

    def read(self) -> None:
        needed = [resource for resource, unread in self._unread.items() if unread or self._request.prune]
        parallel(self._read_kind, needed, len(needed))

    def _read_kind(self, resource: Resource) -> None:
        unread = self._unread[resource]
        if self._request.prune or (len(unread) > FEW and len({ref.name for ref in unread}) > 2):
            self._list_ours(resource)
        if len(unread) > FEW and self._may_list_everywhere[resource]:
            common = [
                name for name, count in Counter(ref.name for ref in unread).most_common(_MAX_NAME_LISTS) if count > FEW // 2
            ]
            parallel(partial(self._list_by_name, resource, frozenset(unread)), common, min(4, self._workers))
        parallel(self._get, sorted(unread), self._workers)

    @cached_property
    def _typical_bytes(self) -> int:
        return sum(self._sizes.values()) // len(self._sizes) if self._sizes else _METADATA_BYTES

    @property
    def _workers(self) -> int:
        return self._client.connection.concurrency

    def _get(self, ref: Ref) -> None:
        found = attempt(lambda: self._client.get(ref, fresh=True))
        self._settle(ref, self._shared(found) if isinstance(found, dict) else found)

    def _list_by_name(self, resource: Resource, unread: frozenset[Ref], name: str) -> None:
        def keep(obj: Obj) -> Obj | None:
            return self._shared(obj) if Ref.of(resource, obj, self._cluster) in unread else None

        size = self._sizes.get((resource, name), self._typical_bytes)
        listed = attempt(lambda: self._client.list(resource, fields=f"metadata.name={name}", item_bytes=size, keep=keep))
        if isinstance(listed, Failure) and listed.reason == "Forbidden":
            return
        found = {} if isinstance(listed, Failure) else {obj["metadata"]["namespace"]: obj for obj in listed}
        for ref in unread:
            if ref.name == name:
                self._settle(ref, listed if isinstance(listed, Failure) else found.get(ref.namespace))

    def _list_ours(self, resource: Resource) -> None:
        allowed = self._request.allowed_names
        if allowed is None or len(allowed) > FEW:
            failure = self._list_ours_in(resource, "")
            if failure is None:
                return
            if failure.reason != "Forbidden":
                self._note_inventory_failure(failure)
                return
            self._may_list_everywhere[resource] = False
            if allowed is None and not self._request.rules:
                advice = " Grant that, or name the namespaces in allowed_namespaces."
                self._note_inventory_failure(Failure(failure.reason, failure.message + advice))
            elif allowed is None and self._request.prune and self._places[resource]:
                self.warnings.append(
                    f"Without the right to list {resource.plural} cluster-wide, unwanted copies were looked for only in the"
                    " namespaces that the rules select. Name all that may hold copies in allowed_namespaces."
                )
        namespaces = sorted(allowed if allowed is not None and self._request.prune else self._places[resource])
        for namespace, failure in zip(namespaces, parallel(partial(self._list_ours_in, resource), namespaces, self._workers)):
            if failure and (failure.reason != "Forbidden" or self._must_see(resource, namespace)):
                self._note_inventory_failure(failure)

    def _must_see(self, resource: Resource, namespace: str) -> bool:
        """A Role may leave out a kind that no rule writes, and listing in a namespace that only holds sources."""
        rules = self._request.rules
        if not rules or namespace in self._places[resource]:
            return True
        holds_a_source = any(rule.source and rule.source.namespace == namespace for rule in rules)
        return not holds_a_source and any(rule.resource == resource and self._cluster in rule.clusters for rule in rules)

    def _list_ours_in(self, resource: Resource, namespace: str) -> Failure | None:
        def keep(obj: Obj) -> Obj | None:
            wanted = self._request.prune or Ref.of(resource, obj, self._cluster) in self._unread[resource]
            return self._shared(obj) if wanted else None

        typical = self._typical_bytes
        try:
            listed = self._client.list(resource, namespace, labels=self._selector, fresh=True, item_bytes=typical, keep=keep)
        except Failure as failure:
            return failure
        for obj in listed:
            ref = Ref.of(resource, obj, self._cluster)
            if self._request.prune and self._request.allows(ref.namespace) and marks.is_copy(ref, obj):
                self.inventory[ref] = obj
            if ref in self._unread[resource]:
                self._settle(ref, obj)
        return None

    def _note_inventory_failure(self, failure: Failure) -> None:
        if self._request.prune:
            self.inventory_failure = self.inventory_failure or failure

    def _settle(self, ref: Ref, found: Obj | Failure | None) -> None:
        self.objects[ref] = found
        self._unread[ref.resource].discard(ref)

    def _shared(self, obj: Obj) -> Obj:
        """Equal values become one string, so a thousand copies of a 1 MiB Secret take 1 MiB."""
        for name in DATA_FIELDS:
            if obj.get(name):
                obj[name] = {key: self._values.setdefault(value or "", value or "") for key, value in obj[name].items()}
        return obj
