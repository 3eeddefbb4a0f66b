"""One attempt at one HTTP request, made by urllib3: TLS, proxies, keep-alive, gzip and streaming.

We add two things that urllib3 lacks: a deadline for a whole response, and a limit on idle sockets that holds
across all the servers of the process.
"""

from __future__ import annotations

import http.client
import io
import os
import queue
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Callable, ClassVar, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from .errors import connection_error, library_missing
from .reasons import Reason
from .tls import client_context

try:
    import urllib3
    from urllib3._collections import HTTPHeaderDict  # Version 1.26 has no public name for it.
except ImportError:
    HAS_URLLIB3 = False
else:
    HAS_URLLIB3 = True
    _IS_URLLIB3_1 = not hasattr(urllib3, "BaseHTTPResponse")

MAX_IDLE_SOCKETS = 256
_CHUNK_BYTES = 64 * 1024
# Each this many bytes of a response extend its deadline by a second, so a long list can cross a slow link.
_MIN_BYTES_PER_SECOND = 64 * 1024
# Probes keep an idle connection alive in a firewall's table, and notice a dead peer within 30 seconds.
_TCP_OPTIONS = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_SOCKET_OPTIONS = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in _TCP_OPTIONS.items()
    if hasattr(socket, name)
]


class Request(NamedTuple):
    method: str
    target: str  # The path and the query.
    headers: Sequence[tuple[str, str]] = ()
    body: bytes | None = None
    max_bytes: int | None = None  # A longer response raises `TooLarge`.
    secret: bool = False  # The body holds secret data, which the server's errors and warnings could quote.
    dry_run: bool = False
    stream_seconds: float = 0  # If set, a 200 is returned as a `Stream`, which must end within this time.
    # May raise `Failure`, to stop a write that is no longer safe.
    before_retry: Callable[[], None] | None = None
    pool: Pool | None = None  # A stream brings its own, so that it takes no connection from other requests.


class Response(NamedTuple):
    status: int
    body: bytes
    cached: bool = False  # The Ansible Operator's proxy answered from its informer, so the body may be stale.
    retry_after: int = 0
    warnings: Sequence[str] = ()  # The values of the Warning headers.
    stream: Stream | None = None


class TooLarge(Exception):
    """The response is longer than the request's `max_bytes`."""


class Pool:
    """The connections to one server. Safe to share between threads. It never retries or follows a redirect.

    Where no whole response comes, it raises `ApiError` with status 0 and the underlying error as `cause`.
    Use `tls` for pools only: with urllib3 1.26, the name check moves from the context to the pool.
    """

    def __init__(
        self,
        url: str,
        tls: ssl.SSLContext | None = None,
        *,
        server_name: str = "",
        check_hostname: bool = True,
        proxy: str = "",
        proxy_headers: Mapping[str, str] | None = None,
        size: int = 1,
    ) -> None:
        """`server_name` is the name to expect in the certificate. `size` is how many connections to keep."""
        if not HAS_URLLIB3:
            raise library_missing("Every request", "urllib3")
        self._url, self._proxy = url, proxy
        options: dict[str, Any] = {"maxsize": size, "socket_options": _SOCKET_OPTIONS}
        self._no_retries = urllib3.Retry(False, redirect=False)
        if tls:
            if not check_hostname or _IS_URLLIB3_1:
                tls.check_hostname = False  # Otherwise 1.26 refuses a server that is given by IP address.
            options.update(ssl_context=tls, cert_reqs=tls.verify_mode, server_hostname=server_name or None)
            options["assert_hostname"] = None if check_hostname else False
        with self._translating_errors(0):
            manager = _pool_manager(proxy, proxy_headers or {}, options)
            manager.pool_classes_by_scheme = {
                scheme: _with_our_limits(base) for scheme, base in manager.pool_classes_by_scheme.items()
            }
            self._pool = manager.connection_from_url(url)
        # An HTTP proxy tunnels only TLS. It forwards a plain request itself, and so needs the whole URL.
        parts = urlsplit(url)
        origin = f"http://{parts.netloc}" if proxy.startswith("http") and not tls else ""
        self._prefix = origin + quote(parts.path, safe="/%:@!$&'()*+,;=")

    def request(self, request: Request, timeout: float) -> Response:
        """`timeout` covers connecting, sending and the whole response."""
        limits = urllib3.Timeout(total=timeout)
        if request.stream_seconds:
            limits = urllib3.Timeout(connect=timeout, read=request.stream_seconds)
        headers: Any = dict(request.headers)
        if len(headers) < len(request.headers):
            headers = HTTPHeaderDict(request.headers)  # Slower, but it can repeat Impersonate-Group.
        whole = request.max_bytes is None and not request.stream_seconds
        with self._translating_errors(timeout):
            raw = self._pool.urlopen(
                request.method,
                self._prefix + request.target,
                request.body,
                headers,
                retries=self._no_retries,
                redirect=False,
                assert_same_host=False,
                timeout=limits,
                preload_content=whole,
                enforce_content_length=True,
            )
            if request.stream_seconds and raw.status == http.client.OK:
                return Response(raw.status, b"", stream=Stream(self, raw, request.stream_seconds))
            cached, retry_after = raw.headers.get("X-Cache") == "HIT", raw.headers.get("Retry-After", "")
            # The operator's cache ignores page sizes, so asking it for a smaller page would not help.
            body = raw.data if whole else _read(raw, None if cached else request.max_bytes)
        seconds = int(retry_after) if retry_after.isdecimal() else 0
        return Response(raw.status, body, cached, seconds, raw.headers.getlist("Warning"))

    def open_socket(self, timeout: float) -> Any:
        """A new socket, past any proxy and the TLS handshake, for another protocol. The caller closes it."""
        with self._translating_errors(timeout):
            connection = self._pool._new_conn()
            connection.timeout = timeout
            if self._proxy.startswith("http"):
                self._pool._prepare_proxy(connection)
            if connection.sock is None:
                connection.connect()
            return connection.sock

    def close_idle(self) -> None:
        """The pool stays usable, and connects again when it is next used."""
        self._pool.pool.close_all()

    @contextmanager
    def _translating_errors(self, timeout: float) -> Iterator[None]:
        try:
            yield
        except _ConnectFailed as failed:
            raise connection_error(self._url, failed.args[0], timeout, via_proxy=bool(self._proxy)) from None
        except (urllib3.exceptions.HTTPError, http.client.HTTPException, OSError, UnicodeError) as error:
            failure = connection_error(self._url, error, timeout, via_proxy=bool(self._proxy))
            failure.maybe_applied = failure.reason != Reason.TLS_ERROR
            raise failure from None


class Stream:
    """A response body that is read as it arrives. It must be the only user of its pool."""

    def __init__(self, pool: Pool, raw: Any, seconds: float) -> None:
        self._pool, self._raw, self._seconds = pool, raw, seconds
        # urllib3 may close its descriptor at any moment, so `interrupt` needs one of its own.
        self._socket = socket.socket(fileno=os.dup(raw.fileno()))
        self._lock = threading.Lock()

    def lines(self) -> Iterator[bytes]:
        """Only whole lines. A last one that lacks its line break is dropped."""
        pending = bytearray()
        with self._pool._translating_errors(self._seconds):
            for chunk in self._raw.stream(_CHUNK_BYTES, decode_content=True):
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    yield from map(bytes, lines)

    def interrupt(self) -> None:
        """Wakes the thread that is reading. Any thread may call it."""
        with self._lock, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._lock:
            self._socket.close()
        self._raw.close()  # After a whole body, the connection is back in the pool and stays open.
        self._raw.release_conn()


def _read(raw: Any, max_bytes: int | None) -> bytes:
    body = io.BytesIO()
    for chunk in raw.stream(_CHUNK_BYTES, decode_content=True):
        body.write(chunk)
        if max_bytes is not None and body.tell() > max_bytes:
            raw.close()
            raw.release_conn()
            raise TooLarge
    return body.getvalue()


def _pool_manager(proxy: str, proxy_headers: Mapping[str, str], options: dict[str, Any]) -> Any:
    if not proxy:
        return urllib3.PoolManager(**options)
    url = urlsplit(proxy)
    address = url.netloc.rpartition("@")[2]
    if url.scheme.startswith("socks"):
        try:
            import socks  # noqa: F401  Without it, the next import would print a warning.
            from urllib3.contrib.socks import SOCKSProxyManager
        except ImportError:
            raise library_missing("A SOCKS proxy", "PySocks") from None
        login = [unquote(part) if part else None for part in (url.username, url.password)]
        # The proxy resolves names.
        return SOCKSProxyManager(f"socks5h://{address}", login[0], login[1], **options)
    # Version 1.26 checks a proxy's name and address only with a context that it has made itself.
    if url.scheme == "https" and not _IS_URLLIB3_1:
        options["proxy_ssl_context"] = client_context(
            "proxy", "", verify=options.get("cert_reqs") != ssl.CERT_NONE
        )
    return urllib3.ProxyManager(f"{url.scheme}://{address}", proxy_headers=dict(proxy_headers), **options)


class _ConnectFailed(Exception):
    """Wraps an error that came before any of the request was sent. urllib3's own types do not always tell."""


@cache
def _with_our_limits(pool_class: Any) -> Any:
    """A subclass of one of urllib3's pools, which are for HTTP or HTTPS, each with or without SOCKS."""

    class Connection(pool_class.ConnectionCls):
        response_class = _ResponseWithDeadline
        _unsent: list[bytes] | None = None

        def connect(self) -> None:
            try:
                super().connect()
            except (urllib3.exceptions.HTTPError, http.client.HTTPException, OSError, ValueError) as error:
                self.close()
                raise _ConnectFailed(error) from None
            # Silences the warning that urllib3 would print for each request under `validate_certs: false`.
            self.is_verified = self.proxy_is_verified = True

        def send(self, data: Any) -> None:
            if self._unsent is None:
                super().send(data)
            else:
                self._unsent.append(data)

        def request(self, *args: Any, **kwargs: Any) -> None:
            """Sends the headers and the body in one write, which costs both ends less than two."""
            parts = self._unsent = []
            try:
                super().request(*args, **kwargs)
            finally:
                self._unsent = None
            try:
                self.send(b"".join(parts))
            except ssl.SSLEOFError:
                # A server that refuses a large body says why and hangs up. This error makes urllib3 read on.
                raise BrokenPipeError from None

    return type(
        pool_class.__name__, (pool_class,), {"ConnectionCls": Connection, "QueueCls": _IdleConnections}
    )


class _IdleConnections(queue.LifoQueue):
    """A pool's idle connections. When all pools together hold too many, the longest unused one is closed.

    urllib3 fills a free slot with None, and reconnects a connection that it finds closed.
    """

    _of_all_pools: ClassVar[dict[Any, None]] = {}
    _all_pools_lock = threading.RLock()  # Reentrant: the garbage collector may empty a pool at any point.

    def _put(self, connection: Any) -> None:
        super()._put(connection)
        if connection:
            with self._all_pools_lock:
                self._of_all_pools[connection] = None
                if len(self._of_all_pools) > MAX_IDLE_SOCKETS:
                    self._close(next(iter(self._of_all_pools)))

    def _get(self) -> Any:
        connection = super()._get()
        with self._all_pools_lock:
            self._of_all_pools.pop(connection, None)
        return connection

    def close_all(self) -> None:
        with self.mutex, self._all_pools_lock:
            for connection in filter(None, self.queue):
                self._close(connection)

    def _close(self, connection: Any) -> None:
        self._of_all_pools.pop(connection, None)
        connection.close()


class _ResponseWithDeadline(http.client.HTTPResponse):
    """urllib3's timeout is for each read, so a server that sends a byte at a time never reaches it."""

    def __init__(self, sock: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_DeadlineReader(self.fp.detach(), sock))


class _DeadlineReader(io.RawIOBase):
    """urllib3 sets the socket's timeout to the time that is left. All reads together must fit in it."""

    def __init__(self, raw: Any, sock: Any) -> None:
        self._raw, self._sock, self._timeout = raw, sock, sock.gettimeout()
        self._deadline = 0.0

    def readinto(self, buffer: Any) -> int:
        if not self._deadline:
            self._deadline = time.monotonic() + self._timeout
        elif (left := self._deadline - time.monotonic()) > 0:
            self._sock.settimeout(min(left, self._timeout))
        else:
            raise socket.timeout
        count = self._raw.readinto(buffer)
        self._deadline += count / _MIN_BYTES_PER_SECOND
        return count

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._raw.fileno()

    def close(self) -> None:
        self._raw.close()
        super().close()
