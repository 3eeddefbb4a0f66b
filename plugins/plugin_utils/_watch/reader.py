"""The `Reader` of a pass. It sees to it that a later change to whatever it has read is noticed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...module_utils._engine.parallel import attempt
from ...module_utils._engine.read import Found, Reader
from ...module_utils._kube.client import Client
from ...module_utils._kube.errors import Failure
from ...module_utils._kube.resources import Obj, Ref, Resource, version_of
from .cache import Cache
from .informer import VERSIONS, Informer, Scope

T = TypeVar("T")


@dataclass
class Reads:
    """What one pass has read."""

    informers: set[Informer] = field(default_factory=set)
    unwatched: set[Resource] = field(default_factory=set)  # No watch will tell of a change to these.


class WatchingReader(Reader):
    """`cached` has the kinds that are answered from memory, each with how much of it the reconciler needs.

    For any other kind the server is asked, and the watch only says when to run again. Without `start`, no
    informer is started: its list would delay a pass that has one object to repair.
    """

    def __init__(
        self, client: Client, cache: Cache, reads: Reads, cached: Mapping[Resource, str], *, start: bool
    ) -> None:
        super().__init__(client)
        self._server = Reader(client)
        self._cache, self._reads, self._cached, self._start = cache, reads, cached, start

    @property
    def live(self) -> Reader:
        return self._server if self._cached else self

    def get(self, ref: Ref, *, managed_fields: bool = False) -> Obj | None:
        key, content = (ref.namespace, ref.name), self._cached.get(ref.resource, VERSIONS)
        while informer := self._cache.for_object(ref.resource, key, content, start=self._start):
            if self._is_running(informer):
                break
        if informer is None or content == VERSIONS or managed_fields:
            return self._from_server(ref.resource, informer, super().get(ref, managed_fields=managed_fields))
        with self._cache.lock:
            _raise_failure(informer)
            item = informer.items.get(key)
        if item and item.obj:
            return item.obj
        if item is None and not informer.scope.labels:
            return None
        obj = super().get(ref)
        with self._cache.lock:
            if obj and item and informer.items.get(key) is item:
                informer.items[key] = item._replace(obj=obj)  # Until the object's next event.
        return obj

    def list(self, resource: Resource, namespace: str = "", **options: Any) -> Sequence[Obj]:
        content = self._cached.get(resource, VERSIONS)
        scope = Scope(resource, namespace, options.get("labels", ""), options.get("fields", ""), content)
        informer = self._cache.for_list(scope, start=self._start, item_bytes=options.get("item_bytes", 1))
        if informer and not self._is_running(informer):
            informer = None
        if informer is None or content == VERSIONS:
            return self._from_server(resource, informer, super().list(resource, namespace, **options))
        with self._cache.lock:
            _raise_failure(informer)
            objects = informer.objects(namespace)
        keep = options.get("keep")
        return [kept for kept in map(keep, objects) if kept is not None] if keep else objects

    def get_many(self, refs: Iterable[Ref], **options: Any) -> dict[Ref, Found]:
        """What is in memory needs neither a list nor threads."""
        refs, keep = set(refs), options.get("keep", lambda obj: obj)
        held = set() if self._start else set(filter(self._is_in_memory, refs))
        found = super().get_many(refs - held, **options) if len(held) < len(refs) else {}
        for ref in held:
            obj = attempt(self.get, ref)
            found[ref] = keep(obj) if isinstance(obj, dict) else obj
        return found

    def is_as_new_as(self, ref: Ref, obj: Obj, other: Obj) -> bool:
        version, moment = version_of(obj), version_of(other)
        return bool(self._cached) and (version > moment or self._cache.was_current_at(ref, version, moment))

    def _is_in_memory(self, ref: Ref) -> bool:
        informer = self._cache.for_object(ref.resource, (ref.namespace, ref.name), VERSIONS, start=False)
        return informer is not None and informer.scope.content != VERSIONS

    def _is_running(self, informer: Informer) -> bool:
        """Waits for its list, because a read that came before the list could miss a change in between."""
        informer.listed.wait()
        self._reads.informers.add(informer)
        return informer.refused_at is None

    def _from_server(self, resource: Resource, informer: Informer | None, answer: T) -> T:
        if informer is None:
            self._reads.unwatched.add(resource)
        return answer


def _raise_failure(informer: Informer) -> None:
    if informer.failure:
        raise Failure(informer.failure.reason, informer.failure.message)
