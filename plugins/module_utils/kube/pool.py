"""One try of one request, over connections that are kept for the next."""

from __future__ import annotations

import gzip
import http.client
import select
import ssl
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

from .connection import Connection
from .dialing import DEFAULT_PORTS, Dialer, address
from .errors import ApiError
from .responses import no_answer

_CHUNK_BYTES = 256 * 1024
_BREAKDOWNS = (OSError, EOFError, UnicodeError, zlib.error, http.client.HTTPException)


class Request(NamedTuple):
    method: str
    target: str
    headers: Sequence[tuple[str, str]] = ()
    body: bytes | None = None
    max_bytes: int | None = None  # Of the answer.
    secret: bool = False  # Admission sees secret data, so the server's words about it may not be repeated.
    dry_run: bool = False


class Answer(NamedTuple):
    status: int
    body: bytes
    cached: bool  # The Ansible Operator's proxy answered from its informer, so the body may be stale.
    retry_after: int
    warnings: Sequence[str] = ()  # The values of the Warning headers.


class TooLarge(Exception):
    """The answer is longer than the request allowed."""


class _Link(http.client.HTTPConnection):
    """Never connects by itself, and holds what is sent until `flush`: headers and body apart would wake the server twice."""

    _unsent = b""

    def send(self, data: Any) -> None:
        self._unsent += data

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, b""
        # A server that refuses a large body hangs up, and has said why.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            self.sock.sendall(unsent)


class Pool:
    """Safe to share between threads. It raises `ApiError` only where no whole answer came."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._dialer = Dialer(connection)
        self._idle: list[_Link] = []
        server = self._dialer.server
        self._origin = f"{server.scheme}://{server.netloc}" if self._dialer.ends_at_proxy else ""
        self._prefix = quote(server.path, safe="/%:@!$&'()*+,;=")

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def no_answer(self, error: Exception, timeout: float) -> ApiError:
        return no_answer(self._connection.server, error, timeout, via_proxy=bool(self._connection.proxy))

    def dial(self, timeout: float) -> Any:
        """A socket that is the caller's to close."""
        try:
            return self._dialer.dial(timeout)
        except _BREAKDOWNS as error:
            raise self.no_answer(error, timeout) from None

    def exchange(self, request: Request, timeout: float) -> Answer:
        link = self._idle_link() or self._new_link(timeout)
        try:
            if link.sock.gettimeout() != timeout:
                link.sock.settimeout(timeout)
            self._send(link, request)
            with link.getresponse() as response:
                answer = _read(response, request.max_bytes)
        except TooLarge:
            link.close()
            raise
        except _BREAKDOWNS as error:
            link.close()
            failure = self.no_answer(error, timeout)
            failure.maybe_applied = failure.reason != "TLSError"
            raise failure from None
        if link.sock:
            self._idle.append(link)
        return answer

    def _idle_link(self) -> _Link | None:
        with suppress(IndexError):
            while _was_closed((link := self._idle.pop()).sock):
                link.close()
            return link
        return None

    def _new_link(self, timeout: float) -> _Link:
        link = _Link(*address(self._dialer.server))
        link.default_port = DEFAULT_PORTS[self._dialer.server.scheme]
        link.sock = self.dial(timeout)
        return link

    def _send(self, link: _Link, request: Request) -> None:
        link.putrequest(request.method, self._origin + self._prefix + request.target, skip_accept_encoding=True)
        for_proxy = self._connection.proxy_headers.items() if self._dialer.ends_at_proxy else ()
        for name, value in (*request.headers, *for_proxy):
            link.putheader(name, value)
        if request.body is not None:
            link.putheader("Content-Length", str(len(request.body)))
        link.endheaders(request.body)
        link.flush()


def _was_closed(sock: Any) -> bool:
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return bool(poll.poll(0))


def _read(response: http.client.HTTPResponse, max_bytes: int | None) -> Answer:
    headers = {name.lower(): value for name, value in response.headers.raw_items()}
    cached, retry_after = headers.get("x-cache") == "HIT", headers.get("retry-after", "")
    stream = gzip.GzipFile(fileobj=response) if headers.get("content-encoding") == "gzip" else response
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK_BYTES):
        chunks.append(chunk)
        size += len(chunk)
        # The operator's cache ignores page sizes, so asking it for less would not help.
        if max_bytes is not None and size > max_bytes and not cached:
            raise TooLarge
    if response.length:
        raise http.client.IncompleteRead(b"", response.length)
    warnings = response.headers.get_all("Warning", []) if "warning" in headers else []
    return Answer(response.status, b"".join(chunks), cached, int(retry_after) if retry_after.isdecimal() else 0, warnings)
