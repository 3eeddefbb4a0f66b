"""Keeps a list current through a watch, so that a wait can look at it often without sending requests."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Callable

from .._kube.client import Client
from .._kube.errors import Failure
from .._kube.resources import Obj, Resource
from .._kube.watch import Watch

# A proxy may hold back a watch's events. So a silent watch is checked by a list, less and less often.
_FIRST_SILENCE_SECONDS, _MAX_SILENCE_SECONDS = 2.0, 30.0


class Mirror:
    """Sends nothing until it is read. Once a watch has failed or been refused, each read is a list."""

    def __init__(
        self, client: Client, resource: Resource, namespace: str, wanted: Callable[[Obj], bool]
    ) -> None:
        self._client, self._resource, self._namespace, self._wanted = client, resource, namespace, wanted
        self._items: dict[str, Obj] = {}
        self._watch: Watch | None = None
        self._heard_at, self._silence = 0.0, _FIRST_SILENCE_SECONDS
        self.is_watching = False

    def read(self) -> Sequence[Obj]:
        """Raises `Failure`."""
        if self.is_watching and time.monotonic() - self._heard_at < self._silence:
            return list(self._items.values())
        listed = self._client.list(self._resource, self._namespace, fresh=True, keep=self._keep)
        self._heard_at = time.monotonic()
        if self._watch is None and listed.resource_version:
            self._items = {obj["metadata"]["uid"]: obj for obj in listed}
            version = listed.resource_version
            self._watch = Watch(self._client, self._resource, self._namespace, resource_version=version)
            self.is_watching = True
            threading.Thread(target=self._follow, args=(self._watch,), daemon=True).start()
        elif _versions(listed) == _versions(list(self._items.values())):
            self._silence = min(self._silence * 2, _MAX_SILENCE_SECONDS)
        else:
            self.close()
        return listed

    def close(self) -> None:
        self.is_watching = False
        if self._watch:
            self._watch.close()

    def _keep(self, obj: Obj) -> Obj | None:
        return obj if self._wanted(obj) else None

    def _follow(self, watch: Watch) -> None:
        with suppress(Failure):
            for type_, obj in watch:
                self._heard_at = time.monotonic()
                if type_ != "DELETED" and self._wanted(obj):
                    self._items[obj["metadata"]["uid"]] = obj
                else:
                    self._items.pop(obj["metadata"]["uid"], None)
        self.is_watching = False


def _versions(objects: Sequence[Obj]) -> set[str]:
    return {obj["metadata"]["resourceVersion"] for obj in objects}
