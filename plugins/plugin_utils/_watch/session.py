"""The connections of one role while it watches. They feed the cache, and stop when they must."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Mapping
from typing import Any

from ...module_utils._engine.session import Session
from ...module_utils._kube.client import Client
from ...module_utils._kube.config import Connection
from ...module_utils._kube.errors import ApiError, Failure
from ...module_utils._kube.http import Response
from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import Obj, Ref
from .cache import Cache, OnChange

_PROBE_SECONDS = 2.0


def interrupted() -> Failure:
    return Failure(Reason.INTERRUPTED, "The watch has stopped.")


class WatchingClient(Client):
    """Tells its cache of each write, so that no read is older than our last write, and none wakes us."""

    def __init__(self, connection: Connection, cluster: str, on_change: OnChange) -> None:
        super().__init__(connection)
        self.cache = Cache(self, cluster, on_change)
        self.is_down = False
        self._on_change = on_change
        self._sent_at: dict[int, float] = {}  # The requests under way, by thread.
        self._probing = threading.Lock()
        self._closed = threading.Event()

    @property
    def waiting_since(self) -> float:
        """When the oldest request that is under way was sent."""
        return min(self._sent_at.copy().values(), default=math.inf)

    def close(self) -> None:
        self._closed.set()
        self.cache.close()
        super().close()

    def probe(self) -> None:
        """Finds out in the background whether the server is down. Until it is back, requests fail at once."""
        if self._probing.acquire(blocking=False):
            threading.Thread(target=self._probe, daemon=True).start()

    def delete(self, ref: Ref, preconditions: Mapping[str, str], **options: Any) -> None:
        with self.cache.writing(ref):
            super().delete(ref, preconditions, **options)
            if not options.get("dry_run"):
                self.cache.record_deletion(ref, preconditions.get("uid", ""))

    def _write(self, method: str, ref: Ref, path: str, body: Obj, **options: Any) -> Obj:
        if options.get("dry_run"):
            return super()._write(method, ref, path, body, **options)
        metadata_only = options.pop("metadata_only", False)  # The cache needs the whole answer.
        with self.cache.writing(ref):
            stored = super()._write(method, ref, path, body, **options)
            self.cache.record_write(ref, stored)
        return {"kind": "PartialObjectMetadata", "metadata": stored["metadata"]} if metadata_only else stored

    def _send(self, *arguments: Any, **options: Any) -> Response:
        if self.is_down:
            raise self._silence()
        self._sent_at[threading.get_ident()] = time.monotonic()
        try:
            return super()._send(*arguments, **options)
        finally:
            del self._sent_at[threading.get_ident()]

    def _silence(self) -> Failure:
        return ApiError(Reason.UNREACHABLE, f"{self.connection.server} does not answer.")

    def _probe(self) -> None:
        if not self.transport.answers(_PROBE_SECONDS):
            self.is_down = True
            self.cache.clear(self._silence())
            self._on_change(None)
            while not (self._closed.wait(1) or self.transport.answers(2 * _PROBE_SECONDS)):
                pass
            self.transport.close_idle()
            self.is_down = False
            self.cache.clear(self._silence())  # Its informers would each pause before they list again.
            self._on_change(None)
        self._probing.release()


class WatchSession(Session):
    """Each role has its own, so a copy that sync writes does wake the role that reads it."""

    def __init__(self, on_change: OnChange) -> None:
        super().__init__()
        self.stopping = threading.Event()
        self.asleep_until = 0.0
        self._on_change = on_change

    @property
    def watching(self) -> list[WatchingClient]:
        return [client for client in self.clients.copy().values() if isinstance(client, WatchingClient)]

    def new_client(self, cluster: str, connection: Connection) -> Client:
        return WatchingClient(connection, cluster, self._on_change)

    def sleep(self, seconds: float) -> None:
        self.asleep_until = time.monotonic() + seconds
        if self.stopping.wait(seconds):
            raise interrupted()


class _OfflineClient(Client):
    def _send(self, *arguments: Any, **options: Any) -> Response:
        raise interrupted()


class OfflineSession(Session):
    """Ends a run at its first request. What it has refused by then is wrong in any cluster."""

    def new_client(self, cluster: str, connection: Connection) -> Client:
        return _OfflineClient(connection)

    def sleep(self, seconds: float) -> None:
        raise interrupted()
