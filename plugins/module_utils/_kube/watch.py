"""The changes to one kind of object, as they happen."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from .client import METADATA, Client, without_managed_fields
from .errors import ApiError, Failure, status_error
from .http import Stream
from .reasons import Reason
from .resources import Obj, Resource

# The server ends each request after timeoutSeconds. If that end is this late, the connection is dead.
GRACE_SECONDS = 5.0
_MIN_REQUEST_SECONDS = 1.0


class Event(NamedTuple):
    type: str  # ADDED, MODIFIED or DELETED.
    object: Obj


class Watch:
    """Yields the events after `resource_version`, which comes from `Client.list`, until `close` is called.

    When the server ends a request, the next one carries on from there. A failure ends the iteration with
    `ApiError`. With status 410, events were lost, so list again. After any other, iterate again to resume.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        namespace: str = "",
        *,
        resource_version: str,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        timeout_seconds: int = 25,
    ) -> None:
        self.resource_version = resource_version  # Of the last event or bookmark.
        self._client, self._path = client, resource.path(namespace)
        self._query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": timeout_seconds}
        self._query.update(labelSelector=labels, fieldSelector=fields)
        self._headers = {"Accept": METADATA} if metadata_only else {}
        self._seconds = timeout_seconds + GRACE_SECONDS
        self._pool = client.transport.new_pool()  # One request follows another on the same connection.
        self._closed = threading.Event()
        self._stream: Stream | None = None

    def close(self) -> None:
        """Ends the iteration without an error. Any thread may call it."""
        self._closed.set()
        if stream := self._stream:
            stream.interrupt()

    def __iter__(self) -> Iterator[Event]:
        try:
            yield from self._requests()
        finally:
            self._pool.close_idle()

    def _requests(self) -> Iterator[Event]:
        while not self._closed.is_set():
            started = time.monotonic()
            try:
                yield from self._one_request()
            except Failure as failure:
                if self._closed.is_set():
                    return
                if failure.reason == Reason.UNREACHABLE:
                    # Whatever cut this connection has probably cut the idle ones too.
                    self._client.transport.close_idle()
                raise
            # Without a pause, a proxy that ends each request at once would make this a busy loop.
            self._closed.wait(started + _MIN_REQUEST_SECONDS - time.monotonic())

    def _one_request(self) -> Iterator[Event]:
        query = {**self._query, "resourceVersion": self.resource_version}
        with closing(
            self._client.stream(self._path, query, self._headers, self._seconds, self._pool)
        ) as stream:
            self._stream = stream
            if self._closed.is_set():  # `close` came while we were connecting.
                return
            for line in stream.lines():
                if self._closed.is_set():
                    return
                event, self.resource_version = self._parse(line)
                if event.type != "BOOKMARK":
                    yield event

    def _parse(self, line: bytes) -> tuple[Event, str]:
        server = self._client.connection.server
        try:
            event = json.loads(line)
            type_, obj = event["type"], event["object"]
            if type_ == "ERROR":
                raise status_error(server, int(obj["code"]), json.dumps(obj).encode())
            return Event(type_, without_managed_fields(obj)), obj["metadata"]["resourceVersion"]
        except (ValueError, KeyError, TypeError):
            raise ApiError(
                Reason.UNEXPECTED_ANSWER, f"{server} does not answer a watch with events.", 200
            ) from None
