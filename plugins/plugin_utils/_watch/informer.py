"""An informer: one list, kept up to date by a watch and by the answers to our own writes."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import Callable, NamedTuple, Optional

from ...module_utils._engine.change import DATA_FIELDS
from ...module_utils._engine.selectors import parse_selector
from ...module_utils._kube.client import Client
from ...module_utils._kube.errors import Failure
from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import Obj, Resource, is_terminating, labels_of, version_of
from ...module_utils._kube.watch import Event, Watch
from ...module_utils._runner import internal_error

# How much of each object an informer keeps.
OBJECTS, METADATA, VERSIONS = "objects", "metadata", "versions"
BY_NAME = "metadata.name="
# A quiet kind sends no bookmarks, so the end of each request is the only sign that the connection is alive.
WATCH_SECONDS = 13
_REFUSALS = (Reason.FORBIDDEN, Reason.API_MISSING, Reason.METHOD_NOT_ALLOWED)
_FIRST_PAUSE, _MAX_PAUSE = 0.2, 4.0
# Not the annotations: kubectl keeps a Secret's whole data in one of them.
_KEPT_METADATA = ("namespace", "name", "uid", "resourceVersion", "labels", "deletionTimestamp")

Key = tuple[str, str]  # Namespace and name.
# Called with the lock held. It gets the keys that changed, or None if any may have, and their version.
Listener = Callable[["Informer", Optional[Sequence[Key]], int], None]


class Scope(NamedTuple):
    resource: Resource
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    content: str = OBJECTS


class Item(NamedTuple):
    version: int
    uid: str
    terminating: bool
    obj: Obj | None


def key_of(obj: Obj) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


class Informer:
    """`lock` guards `items`. The caller of `record_write` and `record_deletion` holds it."""

    def __init__(
        self, client: Client, scope: Scope, lock: threading.RLock, listener: Listener, item_bytes: int = 1
    ) -> None:
        self.scope = scope
        self.items: dict[Key, Item] = {}
        self.listed = threading.Event()  # Set once the first list has succeeded or failed.
        self.failure: Failure | None = None  # Why the last list failed.
        self.refused_at: float | None = None  # When the server refused the list or the watch. That ends it.
        self._client, self._lock, self._listener, self._item_bytes = client, lock, listener, item_bytes
        self._selector = parse_selector("labels", scope.labels) if scope.labels else None
        self.position = 0  # The version of the last list or event.
        self._deleted: dict[Key, str] = {}  # The uids that we have deleted, until the watch says so too.
        self._written_while_listing: set[Key] | None = set()
        self._last_by_name: dict[str, Obj] = {}
        self._names: set[str] = set()  # Every name that an item has had since the last list.
        self._watch: Watch | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def close(self, failure: Failure | None = None) -> None:
        """A read that is waiting for the first list gets `failure`."""
        self._closed.set()
        if not self.listed.is_set():
            self.failure = failure or Failure(Reason.INTERRUPTED, "The watch has stopped.")
            self.listed.set()
        self.relist()

    def relist(self) -> None:
        """The items stay readable meanwhile."""
        if watch := self._watch:
            watch.close()

    def covers(self, key: Key) -> bool:
        """Whether an object of this namespace and name is in the scope, if its labels fit."""
        return self.scope.namespace in ("", key[0]) and self.scope.fields in ("", BY_NAME + key[1])

    def version_of(self, key: Key) -> int:
        """0 if it has no such object."""
        return _version(self.items.get(key))

    def objects(self, namespace: str) -> list[Obj]:
        """Those of one namespace take no longer to find among 10,000 namespaces than among ten."""
        keys = (
            self.items if namespace == self.scope.namespace else ((namespace, name) for name in self._names)
        )
        return [item.obj for key in keys if (item := self.items.get(key)) and item.obj]

    def record_write(self, stored: Obj) -> None:
        key, version = key_of(stored), version_of(stored)
        if version <= self.position or not self._is_newer(key, version):
            return
        if self._selector and not self._selector.matches(labels_of(stored)):
            if key in self.items or self._written_while_listing is not None:
                self._hide(key, stored["metadata"]["uid"])
            return
        self.items[key] = self._item(stored)
        if self._written_while_listing is not None:
            self._written_while_listing.add(key)

    def record_deletion(self, key: Key, uid: str) -> None:
        item = self.items.get(key)
        if (item.uid == uid and not item.terminating) if item else self._written_while_listing is not None:
            self._hide(key, uid)

    def _hide(self, key: Key, uid: str) -> None:
        self.items.pop(key, None)
        self._deleted[key] = uid
        if self._written_while_listing is not None:
            self._written_while_listing.add(key)

    def _run(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            started, watching = time.monotonic(), False
            try:
                version = self._list()
                watching = True
                self._follow(version)
                pause = 0.0
                continue
            except Exception as error:
                failure = error if isinstance(error, Failure) else internal_error(error)
            if failure.reason in _REFUSALS or not watching:
                self._fail(failure, in_list=not watching)
            if self.refused_at is not None:
                return
            # A watch that worked for a while and then broke, as with a 410, is listed again at once.
            worked = watching and time.monotonic() - started > _MAX_PAUSE
            pause = 0.0 if worked else min(max(2 * pause, _FIRST_PAUSE), _MAX_PAUSE)

    def _fail(self, failure: Failure, *, in_list: bool) -> None:
        with self._lock:
            is_news = self.listed.is_set() and (self.failure is None or failure.reason in _REFUSALS)
            if in_list:
                self.failure = failure
            if failure.reason in _REFUSALS:
                self.refused_at = time.monotonic()
            self.listed.set()
            if is_news and not self._closed.is_set():
                self._listener(self, None, 0)

    def _list(self) -> str:
        with self._lock:
            self._written_while_listing = set()
            self._last_by_name = {}
        scope, items = self.scope, {}

        def keep(obj: Obj) -> None:
            items[key_of(obj)] = self._item(obj)

        listed = self._client.list(
            scope.resource, scope.namespace, item_bytes=self._item_bytes, keep=keep, **self._selection
        )
        with self._lock:
            self._install(items, int(listed.resource_version))
        return listed.resource_version

    def _install(self, items: dict[Key, Item], position: int) -> None:
        """Replaces the items, except where one of our own writes is newer than the list."""
        written, deleted = self._written_while_listing or (), {}
        for key in written:
            if (ours := self.items.get(key)) and ours.version > position:
                items[key] = ours
            elif key in items and not ours and items[key].uid == self._deleted.get(key):
                deleted[key] = items.pop(key).uid
        old, self.items, self._deleted, self.position = self.items, items, deleted, position
        self._names = {name for _namespace, name in items}
        recovered, self.failure, self._written_while_listing = self.failure is not None, None, None
        if recovered:
            self._listener(self, None, 0)
        elif self.listed.is_set():
            changed = [key for key in {*old, *items} if _version(old.get(key)) != _version(items.get(key))]
            self._listener(self, changed, position)
        self.listed.set()

    @property
    def _selection(self) -> Obj:
        scope = self.scope
        return {"labels": scope.labels, "fields": scope.fields, "metadata_only": scope.content != OBJECTS}

    def _follow(self, version: str) -> None:
        options: Obj = {"resource_version": version, "timeout_seconds": WATCH_SECONDS, **self._selection}
        self._watch = Watch(self._client, self.scope.resource, self.scope.namespace, **options)
        for event in () if self._closed.is_set() else self._watch:
            with self._lock:
                self._apply(event)

    def _apply(self, event: Event) -> None:
        key, obj = key_of(event.object), event.object
        version = self.position = version_of(obj)
        if self._deleted.get(key) == obj["metadata"]["uid"]:
            if event.type != "DELETED" and not is_terminating(obj):
                return  # It happened before our deletion.
            del self._deleted[key]
        if not self._is_newer(key, version):
            return
        if event.type != "DELETED":
            self.items[key] = self._item(obj)
        elif self.items.pop(key, None):
            self._last_by_name.pop(key[1], None)
        else:
            return
        self._listener(self, [key], version)

    def _is_newer(self, key: Key, version: int) -> bool:
        return version > self.version_of(key)

    def _item(self, obj: Obj) -> Item:
        metadata, kept = obj["metadata"], None
        with self._lock:
            self._names.add(metadata["name"])
        if self.scope.content == OBJECTS:
            kept = self._sharing_data(obj)
        elif self.scope.content == METADATA:
            kept = {"metadata": {name: metadata[name] for name in _KEPT_METADATA if name in metadata}}
        return Item(version_of(obj), metadata["uid"], is_terminating(obj), kept)

    def _sharing_data(self, obj: Obj) -> Obj:
        """Copies have one name and equal data, so a thousand copies of a 1 MiB Secret take 1 MiB."""
        name = obj["metadata"]["name"]
        last = self._last_by_name.get(name, {})
        equal = {
            field: last[field] for field in DATA_FIELDS if field in last and last[field] == obj.get(field)
        }
        shared = self._last_by_name[name] = {**obj, **equal}
        return shared


def _version(item: Item | None) -> int:
    return item.version if item else 0
