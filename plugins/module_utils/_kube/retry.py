"""Sends a request: with retries, with renewed credentials, and failing fast during an outage."""

from __future__ import annotations

import random
import socket
import threading
import time
from collections import Counter
from typing import Any

from .auth import Credentials
from .config import Connection
from .errors import ApiError, Failure, connection_error, status_error, warning_texts
from .http import Pool, Request, Response
from .reasons import Reason
from .tls import load_client_certificate

USER_AGENT = "reconcile.kube"
TRANSIENT = (Reason.UNREACHABLE, Reason.SERVER_ERROR)
_NOT_READY = (*TRANSIENT, Reason.FORBIDDEN, Reason.UNAUTHORIZED)
# After an outage is found, requests fail at once for this long. Then the server is tried again.
FAIL_FAST_SECONDS = 5.0
_BACKOFF_SECONDS = (0.1, 0.2, 0.4, 0.8, 1.6)
_THROTTLED_TIMEOUTS = 10  # A throttled request waits this many times `request_timeout`: 5 minutes by default.
_PROBE_SECONDS = 3.0
_READY_POLL_SECONDS = 0.5
_IDLE_SECONDS = 2.0  # A firewall may have forgotten a connection that was idle for longer.
_MANY_FAILURES = 16
_MAX_KEPT = 1000  # Of warnings that nobody takes, and of old tokens to keep out of messages.


class RetryBudget:
    """Cuts retries down when they do not help, so that one fault does not cost seconds for every object."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._lock = threading.Lock()
        self._futile = 0  # Requests that used up their retries since a retry last helped.
        self._in_a_row: Counter[str] = Counter()

    def pauses(self) -> tuple[float, ...]:
        """The pause before each retry that a new request may make."""
        if self._in_a_row["given up"] >= _MANY_FAILURES:
            return ()
        return _BACKOFF_SECONDS[:1] if self._futile >= _MANY_FAILURES else _BACKOFF_SECONDS

    def record_response(self, *, on_retry: bool) -> None:
        with self._lock:
            self._in_a_row.clear()
            if on_retry:
                self._futile = 0

    def record_failure(self, *, timed_out: bool) -> bool:
        """Whether so many requests have hung that the server counts as down, even if /version answers."""
        with self._lock:
            self._futile += 1
            self._in_a_row.update({"given up": 1, "timed out": int(timed_out)})
            return self._in_a_row["timed out"] >= self._concurrency + _MANY_FAILURES

    def record_forbidden(self) -> bool:
        """Whether enough 403s have come in a row to check if the server forbids everything."""
        with self._lock:
            self._in_a_row["forbidden"] += 1
            return self._in_a_row["forbidden"] == _MANY_FAILURES


class Transport:
    """Safe to share between threads, and to keep for as long as the process lives."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._pool = self.new_pool()
        self._lock = threading.RLock()
        self._credentials: Credentials | None = None
        proxy_logins = (value for name, value in connection.proxy_headers.items() if name != "User-Agent")
        self._secrets = [value.partition(" ")[2] for value in proxy_logins]
        self._warnings: dict[str, None] = {}
        self._budget = RetryBudget(connection.concurrency)
        self._last_response = float("inf")  # When the pool was last known to work; infinite if it is empty.
        self._throttling_ignored_until = 0.0
        self._outage: Failure | None = None
        self._outage_ends = 0.0
        self._stopped = threading.Event()  # Set during an outage, to wake the requests that wait to retry.
        self._closed = False
        # A server that has never answered is more likely at a wrong address than in a restart.
        self._was_up = False
        self._restart_lock = threading.Lock()

    def close(self) -> None:
        self._closed = True
        self._stopped.set()
        self.close_idle()

    def close_idle(self) -> None:
        self._last_response = float("inf")
        self._pool.close_idle()

    def take_warnings(self) -> list[str]:
        taken = list(self._warnings)
        for text in taken:
            self._warnings.pop(text, None)
        return taken

    def open_socket(self, timeout: float) -> tuple[Any, list[tuple[str, str]]]:
        """A socket for the caller to upgrade and to close, and the headers that say who we are."""
        headers = self._identity_headers(self._current_credentials())
        return self._pool.open_socket(timeout), headers

    def answers(self, timeout: float) -> bool:
        """Whether the server says anything at all on a new connection. It sends no credentials."""
        pool = self.new_pool()
        try:
            return bool(pool.request(Request("GET", "/version", [("User-Agent", USER_AGENT)]), timeout))
        except ApiError as error:
            return error.reason != Reason.UNREACHABLE
        finally:
            pool.close_idle()

    def send(self, request: Request) -> Response:
        """A 2xx response. Anything else raises `Failure`."""
        timeout, started = self.connection.timeout, time.monotonic()
        deadline, pauses = started + timeout, iter(self._budget.pauses())
        was_idle = started - self._last_response > _IDLE_SECONDS
        maybe_applied = renewed = retried = waited = False
        attempts = throttled = 0
        try:
            while True:
                if attempts and request.before_retry:
                    request.before_retry()
                attempts += 1
                credentials = self._current_credentials()
                try:
                    response = self._attempt(request, credentials, timeout)
                except ApiError as error:
                    maybe_applied |= error.maybe_applied and request.method != "GET" and not request.dry_run
                    if error.status == 401 and not renewed:
                        renewed = True
                        self._current_credentials(rejected=credentials)
                        continue
                    if isinstance(error.cause, socket.timeout):
                        self.close_idle()  # If one connection was dropped silently, the others were too.
                        if was_idle:
                            was_idle = False
                            continue
                    if error.status == 429 and self._wait_out_throttling(error, throttled, started):
                        throttled, deadline = throttled + 1, time.monotonic() + timeout
                        continue
                    # A retry could meet the new process before it has loaded RBAC, and get a false 403.
                    restarting = self._was_up and isinstance(error.cause, ConnectionRefusedError)
                    if error.reason in TRANSIENT and not restarting and (pause := next(pauses, None)):
                        pause = max(error.retry_after, _jittered(pause))
                        if time.monotonic() + pause < deadline:
                            retried = True
                            self._stopped.wait(pause)
                            continue
                    timed_out = time.monotonic() >= deadline
                    outage = (
                        error
                        if restarting
                        else self._find_outage(error, credentials, retried=retried, timed_out=timed_out)
                    )
                    if outage and not waited and self._wait_out_restart(error, credentials, deadline):
                        waited = retried = True
                        continue
                    if outage:
                        self._fail_fast(outage)
                    raise
                self._was_up = True
                self._budget.record_response(on_retry=retried)
                return response
        except Failure as failure:
            failure.maybe_applied = maybe_applied
            raise

    def _attempt(self, request: Request, credentials: Credentials, timeout: float) -> Response:
        if request.method == "POST" and self.connection.primary:
            # The operator's proxy would add an owner reference for the one named.
            credentials = Credentials()
        request = request._replace(headers=[*self._identity_headers(credentials), *request.headers])
        if request.pool:
            response = request.pool.request(request, timeout)
            request.pool.close_idle()  # After an error, the next attempt may need another client certificate.
        else:
            response = self._pool.request(request, timeout)
            self._last_response = time.monotonic()
        server = self.connection.server
        if response.warnings and len(self._warnings) < _MAX_KEPT:
            for text in warning_texts(response.warnings, secret=request.secret, credentials=self._secrets):
                self._warnings[f"{server} warns: {text}"] = None
        if 200 <= response.status < 300:
            return response
        error = status_error(
            server, response.status, response.body, secret=request.secret, credentials=self._secrets
        )
        error.maybe_applied, error.retry_after = response.status >= 500, response.retry_after
        raise error

    def _wait_out_throttling(self, error: ApiError, times: int, started: float) -> bool:
        """Sleeps after a 429, and returns whether to try again."""
        now, limit = time.monotonic(), _THROTTLED_TIMEOUTS * self.connection.timeout
        pause = max(error.retry_after, _jittered(_BACKOFF_SECONDS[min(times, len(_BACKOFF_SECONDS) - 1)]))
        if now < self._throttling_ignored_until:
            return False
        if now + pause > started + limit:
            # One request has waited in vain. The objects behind it must not each wait for minutes too.
            self._throttling_ignored_until = now + limit
            return False
        self._stopped.wait(pause)
        return True

    def _wait_out_restart(self, error: ApiError, credentials: Credentials, deadline: float) -> bool:
        """Waits until a server that went down is ready, or until `deadline`. Returns whether to try again."""
        too_late = time.monotonic() + error.retry_after >= deadline
        if too_late or not self._was_up or error.reason not in TRANSIENT:
            return False
        with self._restart_lock:  # One request polls, and the others queue behind it.
            while time.monotonic() < deadline and not self._stopped.is_set():
                if not self._probe(credentials, _NOT_READY, "/readyz"):
                    break
                self._stopped.wait(_READY_POLL_SECONDS)
        return True

    def _find_outage(
        self, error: ApiError, credentials: Credentials, *, retried: bool, timed_out: bool
    ) -> Failure | None:
        """A failure if the whole server is down or refuses everything; None if only some objects fail.

        Other requests will report this failure, so it must not hold what the server said about one Secret.
        """
        if self._outage or error.reason in (Reason.UNAUTHORIZED, Reason.TLS_ERROR):
            return self._outage or error
        if error.reason in TRANSIENT:
            if self._budget.record_failure(timed_out=timed_out):
                connection = self.connection
                return connection_error(
                    connection.server, socket.timeout(), connection.timeout, via_proxy=bool(connection.proxy)
                )
            return self._probe(credentials, TRANSIENT)
        if error.reason == Reason.FORBIDDEN:
            return self._probe(credentials, (Reason.FORBIDDEN,)) if self._budget.record_forbidden() else None
        self._budget.record_response(on_retry=retried)
        return None

    def _probe(
        self, credentials: Credentials, reasons: tuple[Reason, ...], path: str = "/version"
    ) -> Failure | None:
        """Asks for a path that needs no right. Returns the failure if it has one of `reasons`."""
        try:
            self._attempt(Request("GET", path), credentials, min(_PROBE_SECONDS, self.connection.timeout))
        except ApiError as error:
            return error if error.reason in reasons else None
        return None

    def _fail_fast(self, failure: Failure) -> None:
        with self._lock:
            self._outage, self._outage_ends = failure, time.monotonic() + FAIL_FAST_SECONDS
            self._was_up = False
            self._stopped.set()

    def _current_credentials(self, rejected: Credentials | None = None) -> Credentials:
        """Raises during an outage. Loads new credentials if the old ones have expired or were `rejected`."""
        with self._lock:
            if self._outage and time.monotonic() >= self._outage_ends:
                self._outage, self._budget = None, RetryBudget(self.connection.concurrency)
                self._stopped.clear()
                self.close_idle()
            if self._closed:
                raise ApiError(Reason.INTERRUPTED, "The run was interrupted.")
            if self._outage:
                raise ApiError(self._outage.reason, self._outage.message, getattr(self._outage, "status", 0))
            if (
                self._credentials is None
                or self._credentials is rejected
                or time.time() >= self._credentials.renew_at
            ):
                try:
                    self._credentials = self._load_credentials()
                except Failure as failure:
                    self._fail_fast(failure)
                    raise
            return self._credentials

    def _load_credentials(self) -> Credentials:
        credentials, old = self.connection.credentials(), self._credentials
        if (secret := credentials.authorization.partition(" ")[2]) not in self._secrets:
            self._secrets = [*self._secrets[: _MAX_KEPT - 1], secret]
        if (
            credentials.certificate
            and self.connection.tls
            and credentials.certificate != (old and old.certificate)
        ):
            load_client_certificate(
                self.connection.tls, "client_cert", credentials.certificate, credentials.key
            )
            if old:
                self.close_idle()
                # Connections that are in use still present the old certificate.
                self._pool = self.new_pool()
        return credentials

    def new_pool(self) -> Pool:
        connection = self.connection
        return Pool(
            connection.server,
            connection.tls,
            server_name=connection.server_name,
            proxy=connection.proxy,
            proxy_headers=connection.proxy_headers,
            size=4 * connection.concurrency,  # Several kinds may be read at once, each with that concurrency.
        )

    def _identity_headers(self, credentials: Credentials) -> list[tuple[str, str]]:
        authorization = [("Authorization", credentials.authorization)] if credentials.authorization else []
        return [("User-Agent", USER_AGENT), *authorization, *self.connection.impersonation]


def _jittered(seconds: float) -> float:
    return seconds * random.uniform(0.8, 1.2)
