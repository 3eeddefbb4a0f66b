"""The informers of one cluster, and the `Reader` that starts them for whatever a pass reads."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Callable, Optional

from ...module_utils.engine.read import Reader
from ...module_utils.kube.client import Client
from ...module_utils.kube.errors import Failure
from ...module_utils.kube.resources import Obj, Ref, Resource, version_of
from .informer import BY_NAME, METADATA, OBJECTS, VERSIONS, Informer, Key, Scope

# Each watch costs a thread and a connection. Above this many objects of one kind, they share a watch of metadata.
MAX_WATCHES_BY_NAME = 8
MAX_WATCHES = 128
# A watch that was refused is asked for again after this long, since the right may have been granted.
_REFUSAL_SECONDS = 30

# Gets the objects that someone else has changed, or None if anything may have changed.
OnChange = Callable[[Optional[Collection[Ref]]], None]


@dataclass
class Reads:
    """What one pass has read."""

    informers: set[Informer] = field(default_factory=set)
    unwatched: set[Resource] = field(default_factory=set)  # No watch will tell of a change to these.


@dataclass
class Writing:
    """Our writes to one object that are under way. Their events may arrive before their answers."""

    count: int = 0
    newest_event: int = 0
    newest_answer: float = 0


class Cache:
    def __init__(self, client: Client, cluster: str, on_change: OnChange) -> None:
        self._client, self._cluster, self._on_change = client, cluster, on_change
        self.lock = threading.RLock()
        self._informers: dict[Resource, dict[Scope, Informer]] = {}
        # The objects that matter to each informer that was started for single objects. For a list, all of them do.
        self._wanted: dict[Informer, set[Key]] = {}
        self._writing: dict[tuple[Resource, Key], Writing] = {}
        self._closed = False

    def informer(self, scope: Scope, *, start: bool, item_bytes: int = 1) -> Informer | None:
        """None if it is not running and may not be started. The caller holds the lock."""
        of_kind = self._informers.setdefault(scope.resource, {})
        informer = of_kind.get(scope)
        if start and informer and time.monotonic() - (informer.refused_at or float("inf")) > _REFUSAL_SECONDS:
            self._drop(informer)
            informer = None
        if start and not informer and not self._closed and len(self._all()) < MAX_WATCHES:
            informer = of_kind[scope] = Informer(self._client, scope, self.lock, self._changed, item_bytes)
            self._wanted[informer] = set()
        return informer

    def for_list(self, scope: Scope, *, start: bool, item_bytes: int) -> Informer | None:
        with self.lock:
            informer = self.informer(scope, start=start, item_bytes=item_bytes)
            if informer and start:
                self._wanted.pop(informer, None)
            return None if informer in self._wanted else informer

    def for_object(self, resource: Resource, key: Key, content: str, *, start: bool) -> Informer | None:
        """The informer that will tell of the object's next change. It may not have listed yet."""
        with self.lock:
            running = [one for one in self._covering(resource, key) if one.refused_at is None]
            holding = [one for one in running if key in one.items and not one.failure]
            # That a label selector does not match an object says nothing about whether it exists.
            informer = max(holding, key=lambda one: _freshness(one, key), default=None) or next(
                (one for one in running if not one.scope.labels), None
            )
            for scope in self._scopes_for(resource, key, content) if start and not informer else ():
                if (candidate := self.informer(scope, start=True)) and candidate.refused_at is None:
                    informer = candidate
                    break
            if informer in self._wanted:
                self._wanted[informer].add(key)
            return informer

    @contextmanager
    def writing(self, ref: Ref) -> Iterator[None]:
        """Keeps back the object's events, until the answer tells our own write from someone else's."""
        address = (ref.resource, (ref.namespace, ref.name))
        with self.lock:
            writing = self._writing.setdefault(address, Writing())
            writing.count += 1
        try:
            yield
        finally:
            with self.lock:
                writing.count -= 1
                if not writing.count:
                    del self._writing[address]
                    if writing.newest_event > writing.newest_answer:
                        self._on_change([ref])

    def record_write(self, ref: Ref, stored: Obj) -> None:
        key = (ref.namespace, ref.name)
        with self.lock:
            writing = self._writing[ref.resource, key]
            writing.newest_answer = max(writing.newest_answer, version_of(stored))
            for informer in self._covering(ref.resource, key):
                informer.record_write(stored)

    def record_deletion(self, ref: Ref, uid: str) -> None:
        key = (ref.namespace, ref.name)
        with self.lock:
            informers = self._covering(ref.resource, key)
            for informer in informers:
                informer.record_deletion(key, uid)
            # The answer to a deletion has no version. The events so far were ours, unless the object is back.
            if not any(key in one.items and one.items[key].uid != uid for one in informers):
                self._writing[ref.resource, key].newest_event = 0

    def relist(self) -> None:
        with self.lock:
            for informer in self._all():
                informer.relist()

    def keep_only(self, used: Collection[Informer]) -> None:
        with self.lock:
            for informer in self._all():
                refused_lately = time.monotonic() - (informer.refused_at or -float("inf")) < _REFUSAL_SECONDS
                if informer not in used and not refused_lately:
                    self._drop(informer)

    def close(self) -> None:
        with self.lock:
            self._closed = True
            for informer in self._all():
                self._drop(informer)

    def _all(self) -> list[Informer]:
        return [informer for of_kind in self._informers.values() for informer in of_kind.values()]

    def _drop(self, informer: Informer) -> None:
        informer.close()
        del self._informers[informer.scope.resource][informer.scope]
        self._wanted.pop(informer, None)

    def _covering(self, resource: Resource, key: Key) -> list[Informer]:
        return [one for one in self._informers.get(resource, {}).values() if one.covers(key)]

    def _scopes_for(self, resource: Resource, key: Key, content: str) -> list[Scope]:
        """In order of preference. Plain Roles allow only the later ones."""
        by_name = Scope(resource, key[0], fields=BY_NAME + key[1], content=content)
        started = sum(one in self._wanted for one in self._informers.get(resource, {}).values())
        if started < MAX_WATCHES_BY_NAME:
            return [by_name]
        return [Scope(resource, content=VERSIONS), Scope(resource, key[0], content=VERSIONS), by_name]

    def _changed(self, informer: Informer, keys: Sequence[Key] | None, version: int) -> None:
        if keys is None:
            self._on_change(None)
            return
        resource, wanted, refs = informer.scope.resource, self._wanted.get(informer), []
        for key in keys:
            if writing := self._writing.get((resource, key)):
                writing.newest_event = max(writing.newest_event, version)
            elif wanted is None or key in wanted:
                refs.append(Ref(resource, *key, self._cluster))
        if refs:
            self._on_change(refs)


def _freshness(informer: Informer, key: Key) -> tuple[int, bool]:
    return informer.items[key].version, informer.scope.content == OBJECTS


class WatchingReader(Reader):
    """Reads for one pass, and sees to it that a later change to what it has read is noticed.

    Only the kinds in `cached` are answered from memory. For any other, the watch says when to run, and the
    server is asked. Without `start`, it starts no informer: that would delay a pass that has one object to repair.
    """

    def __init__(
        self, client: Client, cache: Cache, reads: Reads, cached: Collection[Resource], *, start: bool
    ) -> None:
        super().__init__(client)
        self._cache, self._reads, self._cached, self._start = cache, reads, cached, start

    @property
    def live(self) -> Reader:
        return WatchingReader(self._client, self._cache, self._reads, (), start=self._start)

    def get(self, ref: Ref, **options: Any) -> Obj | None:
        key, cached = (ref.namespace, ref.name), ref.resource in self._cached and not options
        content = OBJECTS if cached else VERSIONS
        while informer := self._cache.for_object(ref.resource, key, content, start=self._start):
            if self._is_running(informer):
                break
        if not (informer and cached):
            return self._noting(ref.resource, informer, super().get(ref, **options))
        with self._cache.lock:
            self._raise_failure(informer)
            item = informer.items.get(key)
        if item is None and not informer.scope.labels:
            return None
        if item and item.obj and (informer.scope.content == OBJECTS or "apiVersion" in item.obj):
            return item.obj
        obj = super().get(ref)
        with self._cache.lock:
            # The whole object stays until its next event.
            if obj and item and informer.items.get(key) is item and informer.scope.content == VERSIONS:
                informer.items[key] = item._replace(obj=obj)
        return obj

    def list(self, resource: Resource, namespace: str = "", **options: Any) -> Sequence[Obj]:
        cached = resource in self._cached
        content = VERSIONS if not cached else METADATA if options.get("metadata_only") else OBJECTS
        scope = Scope(resource, namespace, options.get("labels", ""), options.get("fields", ""), content)
        informer = self._cache.for_list(scope, start=self._start, item_bytes=options.get("item_bytes", 1))
        if informer and not self._is_running(informer):
            informer = None
        if not (informer and cached):
            return self._noting(resource, informer, super().list(resource, namespace, **options))
        with self._cache.lock:
            self._raise_failure(informer)
            objects = [item.obj for item in informer.items.values() if item.obj]
        keep = options.get("keep")
        # `keep` may replace fields of the object that it is given.
        return [kept for obj in objects if (kept := keep(dict(obj))) is not None] if keep else objects

    def _is_running(self, informer: Informer) -> bool:
        """Waits for its list. A read that came before the list could miss a change in between."""
        informer.listed.wait()
        self._reads.informers.add(informer)
        return informer.refused_at is None

    def _raise_failure(self, informer: Informer) -> None:
        if informer.failure:
            raise Failure(informer.failure.reason, informer.failure.message)

    def _noting(self, resource: Resource, informer: Informer | None, answer: Any) -> Any:
        if informer is None:
            self._reads.unwatched.add(resource)
        return answer
