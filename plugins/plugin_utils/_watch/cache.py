"""The informers of one cluster, and which of their events are news."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Callable, Optional

from ...module_utils._kube.client import Client
from ...module_utils._kube.errors import Failure
from ...module_utils._kube.resources import Obj, Ref, Resource, version_of
from .informer import BY_NAME, OBJECTS, VERSIONS, Informer, Key, Scope

# A watch costs a thread and a connection. Further objects of a kind share one watch of metadata.
MAX_WATCHES_BY_NAME = 8
MAX_WATCHES = 128
# A watch that was refused is asked for again after this long, since the right may have been granted.
_REFUSAL_SECONDS = 30

# Gets the objects that someone else has changed, or None if anything may have changed.
OnChange = Callable[[Optional[Collection[Ref]]], None]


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
        # For each informer that was started for single objects, those that were read. Others are no news.
        self._wanted: dict[Informer, set[Key]] = {}
        self._writing: dict[tuple[Resource, Key], Writing] = {}
        self._closed = False

    def for_list(self, scope: Scope, *, start: bool, item_bytes: int) -> Informer | None:
        """It may be one for all namespaces, and may not have listed yet."""
        with self.lock:
            wider = self._informer(scope._replace(namespace=""), start=False)
            if wider and wider.refused_at is None and wider not in self._wanted:
                return wider
            informer = self._informer(scope, start=start, item_bytes=item_bytes)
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
                if (candidate := self._informer(scope, start=True)) and candidate.refused_at is None:
                    informer = candidate
                    break
            if informer in self._wanted:
                self._wanted[informer].add(key)
            return informer

    def was_current_at(self, ref: Ref, version: int, moment: int) -> bool:
        """Whether a watch has come as far as `moment`, and still has the object at `version`."""
        key = (ref.namespace, ref.name)
        with self.lock:
            informers = self._covering(ref.resource, key)
            return any(one.position >= moment and one.version_of(key) == version for one in informers)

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

    def clear(self, failure: Failure | None = None) -> None:
        with self.lock:
            for informer in self._all():
                self._drop(informer, failure)

    def keep_only(self, used: Collection[Informer]) -> None:
        with self.lock:
            for informer in self._all():
                refused_lately = time.monotonic() - (informer.refused_at or -float("inf")) < _REFUSAL_SECONDS
                if (informer not in used and not refused_lately) or self._is_redundant(informer, used):
                    self._drop(informer)

    def close(self) -> None:
        self._closed = True
        self.clear()

    def _informer(self, scope: Scope, *, start: bool, item_bytes: int = 1) -> Informer | None:
        """None if it is not running and may not be started."""
        of_kind = self._informers.setdefault(scope.resource, {})
        informer = of_kind.get(scope)
        if start and informer and time.monotonic() - (informer.refused_at or float("inf")) > _REFUSAL_SECONDS:
            self._drop(informer)
            informer = None
        if start and not informer and not self._closed and len(self._all()) < MAX_WATCHES:
            informer = of_kind[scope] = Informer(self._client, scope, self.lock, self._changed, item_bytes)
            self._wanted[informer] = set()
        return informer

    def _all(self) -> list[Informer]:
        return [informer for of_kind in self._informers.values() for informer in of_kind.values()]

    def _drop(self, informer: Informer, failure: Failure | None = None) -> None:
        informer.close(failure)
        del self._informers[informer.scope.resource][informer.scope]
        self._wanted.pop(informer, None)

    def _is_redundant(self, informer: Informer, used: Collection[Informer]) -> bool:
        """A source often has its copies' name, so the list of those tells of its changes too."""
        scope = informer.scope
        wider = self._informers[scope.resource].get(scope._replace(namespace=""))
        if not (scope.namespace and scope.fields.startswith(BY_NAME) and wider in used and wider):
            return False
        key = (scope.namespace, scope.fields.removeprefix(BY_NAME))
        is_well = not (wider.failure or wider.refused_at or wider in self._wanted)
        return is_well and wider.version_of(key) == informer.version_of(key)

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
