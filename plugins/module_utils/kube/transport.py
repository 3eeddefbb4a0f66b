"""The one place where a request goes out: timeouts, retries, renewed credentials, and giving up on a dead server."""

from __future__ import annotations

import random
import ssl
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from .connection import Connection
from .credentials import Credentials
from .errors import ApiError, Failure
from .patience import Patience
from .redaction import redact
from .responses import no_answer, refusal
from .tls import load_client_certificate

try:
    import urllib3
    from urllib3._collections import HTTPHeaderDict  # Public only from urllib3 2.
except ImportError:
    HAS_URLLIB3 = False
else:
    HAS_URLLIB3 = True

USER_AGENT = "reconcile.kube"
_PROBE_SECONDS = 3.0
_PASSING = ("Unreachable", "ServerError")


class Response(NamedTuple):
    body: bytes
    cached: bool  # The Ansible Operator's proxy answered from its informer, so the body may be stale.


class TooLarge(Exception):
    """The answer is longer than the caller allowed."""


class Transport:
    """Safe to share between threads."""

    def __init__(self, connection: Connection) -> None:
        if not HAS_URLLIB3:
            raise Failure("LibraryMissing", "The Python package urllib3 is not installed where this task runs.")
        self.connection = connection
        self._pool = _pool_for(connection)
        self._lock = threading.Lock()
        self._credentials: Credentials | None = None
        self._secrets = [value.partition(" ")[2] for value in connection.proxy_headers.values()]
        self._patience = Patience(connection.concurrency)
        self._dead: Failure | None = None
        self._stopped = threading.Event()

    def close(self) -> None:
        self._stop(Failure("Interrupted", "The run was interrupted."))
        self._pool.clear()

    def headers(self) -> list[tuple[str, str]]:
        """The headers that say who we are. Also loads a client certificate into the connection's TLS context."""
        return self._identity_headers(self._current_credentials())

    def take_socket(self, timeout: float) -> Any:
        """A connection to the server, past any proxy and TLS handshake, that is the caller's to upgrade and to close."""
        server, headers = self.connection.server, HTTPHeaderDict(self.headers())
        try:
            # urllib3 connects only for a request, so this makes the cheapest one.
            answer = self._pool.urlopen(
                "GET", f"{server}/version", headers=headers, timeout=timeout, retries=False, redirect=False, preload_content=False
            )
            taken, answer.connection.sock = answer.connection.sock, None
            _read(answer, None)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._no_answer(error, timeout) from None
        if taken is None:
            raise ApiError("Unreachable", f"{server} closes each connection after one request, so none can be upgraded.")
        return taken

    def send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None = None, max_bytes: int | None = None
    ) -> Response:
        deadline = time.monotonic() + self.connection.timeout
        pauses = iter(self._patience.pauses())
        maybe_applied = renewed = retried = False
        try:
            while True:
                credentials = self._current_credentials()
                try:
                    response = self._attempt(method, target, headers, body, max_bytes, credentials, self.connection.timeout)
                except _Attempt as attempt:
                    error = attempt.error
                    maybe_applied |= attempt.ambiguous and method != "GET"
                    if error.status == 401 and not renewed:
                        renewed = True
                        self._current_credentials(rejected=credentials)
                        continue
                    if error.reason in _PASSING and (pause := next(pauses, None)):
                        pause = max(attempt.retry_after, pause * random.uniform(0.8, 1.2))
                        if time.monotonic() + pause < deadline:
                            retried = True
                            self._stopped.wait(pause)
                            continue
                    if outage := self._outage(error, credentials, retried=retried, timed_out=time.monotonic() >= deadline):
                        self._stop(outage)
                    raise error from None
                self._patience.answered(on_retry=retried)
                return response
        except Failure as failure:
            failure.maybe_applied = maybe_applied
            raise

    def _outage(self, error: ApiError, credentials: Credentials, *, retried: bool, timed_out: bool) -> Failure | None:
        """Tells a server that is down, or refuses everything, from one that fails for some objects only.

        Every later request fails with what this returns, so it never holds the server's words about this one's Secret.
        """
        if self._dead or error.reason in ("Unauthorized", "TLSError"):
            return self._dead or error
        if error.reason in _PASSING:
            if self._patience.gave_up(timed_out=timed_out):
                return self._no_answer(urllib3.exceptions.TimeoutError(), self.connection.timeout)
            return self._probe(credentials, _PASSING)
        if error.reason == "Forbidden":
            return self._probe(credentials, ("Forbidden",)) if self._patience.forbidden() else None
        self._patience.answered(on_retry=retried)
        return None

    def _stop(self, failure: Failure) -> None:
        """From now on every request fails at once, so a dead server costs seconds and not seconds per object."""
        self._dead = self._dead or failure
        self._stopped.set()

    def _probe(self, credentials: Credentials, reasons: tuple[str, ...]) -> Failure | None:
        """The failure of a request that anyone may make, if it fails for one of `reasons`."""
        try:
            self._attempt("GET", "/version", {}, None, None, credentials, min(_PROBE_SECONDS, self.connection.timeout))
        except _Attempt as attempt:
            return attempt.error if attempt.error.reason in reasons else None
        return None

    def _current_credentials(self, rejected: Credentials | None = None) -> Credentials:
        with self._lock:
            if self._dead:
                raise ApiError(self._dead.reason, self._dead.message, getattr(self._dead, "status", 0))
            if self._credentials is None or self._credentials is rejected:
                try:
                    self._credentials = self._load_credentials()
                except Failure as failure:
                    self._stop(failure)
                    raise
            return self._credentials

    def _load_credentials(self) -> Credentials:
        credentials = self.connection.credentials()
        self._secrets.append(credentials.authorization.partition(" ")[2])
        if credentials.certificate and self.connection.tls and credentials != self._credentials:
            load_client_certificate(self.connection.tls, "client_cert", credentials.certificate, credentials.key)
            if self._credentials:
                self._pool = _pool_for(self.connection)  # Open connections still present the old certificate.
        return credentials

    def _identity_headers(self, credentials: Credentials) -> list[tuple[str, str]]:
        authorization = [("Authorization", credentials.authorization)] if credentials.authorization else []
        return [("User-Agent", USER_AGENT), *authorization, *self.connection.impersonation]

    def _no_answer(self, error: Exception, timeout: float) -> ApiError:
        refused = isinstance(error, urllib3.exceptions.NewConnectionError)
        timed_out = isinstance(error, urllib3.exceptions.TimeoutError) and not refused
        return no_answer(self.connection.server, error, timeout, timed_out=timed_out, via_proxy=bool(self.connection.proxy))

    def _attempt(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | None,
        max_bytes: int | None,
        credentials: Credentials,
        timeout: float,
    ) -> Response:
        server = self.connection.server
        if method == "POST" and self.connection.primary:
            credentials = Credentials()  # To the operator's proxy they only say which owner reference to add.
        all_headers = HTTPHeaderDict([*self._identity_headers(credentials), *headers.items()])
        try:
            answer = self._pool.urlopen(
                method,
                server + target,
                body=body,
                headers=all_headers,
                timeout=timeout,
                retries=False,
                redirect=False,
                preload_content=False,
                enforce_content_length=True,
            )
            cached = answer.headers.get("X-Cache") == "HIT"
            # The operator's cache ignores page sizes, so asking it for less would not help.
            content = _read(answer, None if cached else max_bytes)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            unsent = isinstance(error, (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError))
            failure = self._no_answer(error, timeout)
            raise _Attempt(failure, ambiguous=not unsent and failure.reason != "TLSError") from None
        if 200 <= answer.status < 300:
            return Response(content, cached)
        failure = refusal(server, answer.status, content)
        failure.message = redact(failure.message, self._secrets)
        retry_after = answer.headers.get("Retry-After", "")
        raise _Attempt(failure, ambiguous=answer.status >= 500, retry_after=int(retry_after) if retry_after.isdecimal() else 0)


class _Attempt(Exception):
    """One try failed. It is `ambiguous` when the server may have carried the request out all the same."""

    def __init__(self, error: ApiError, *, ambiguous: bool, retry_after: int = 0) -> None:
        super().__init__()
        self.error = error
        self.ambiguous = ambiguous
        self.retry_after = retry_after


def _read(answer: Any, max_bytes: int | None) -> bytes:
    try:
        if max_bytes is None:
            return bytes(answer.read())
        chunks, size = [], 0
        for chunk in answer.stream(256 * 1024, decode_content=True):
            chunks.append(chunk)
            size += len(chunk)
            if size > max_bytes:
                answer.close()
                raise TooLarge
        return b"".join(chunks)
    finally:
        answer.release_conn()


def _pool_for(connection: Connection) -> Any:
    options: dict[str, Any] = {"maxsize": connection.concurrency}
    if connection.tls:
        options.update(ssl_context=connection.tls, cert_reqs=connection.tls.verify_mode)
        if not hasattr(urllib3, "BaseHTTPResponse"):
            # urllib3 1.26 gives ssl no name to check when the server is an IP address. This makes it match names itself.
            connection.tls.check_hostname = False
        if connection.server_name:
            options["server_hostname"] = connection.server_name
        if connection.tls.verify_mode == ssl.CERT_NONE:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    if not connection.proxy:
        return urllib3.PoolManager(**options)
    if not connection.proxy.startswith("socks"):
        return urllib3.ProxyManager(connection.proxy, proxy_headers=dict(connection.proxy_headers), **options)
    try:
        from urllib3.contrib.socks import SOCKSProxyManager
    except ImportError:
        raise Failure("LibraryMissing", "A SOCKS proxy needs the Python package PySocks.") from None
    # As for kubectl, the proxy resolves the name.
    return SOCKSProxyManager(connection.proxy.replace("socks5://", "socks5h://", 1), **options)
