"""The one place where a request goes out: retries, renewed credentials, and giving up on a dead server."""

from __future__ import annotations

import random
import socket
import threading
import time
from typing import Any

from .connection import Connection
from .credentials import Credentials
from .errors import ApiError, Failure
from .patience import Patience
from .pool import Answer, Pool, Request
from .responses import refusal, warning_texts
from .tls import load_client_certificate

USER_AGENT = "reconcile.kube"
_PROBE_SECONDS = 3.0
_PASSING = ("Unreachable", "ServerError")


class Transport:
    """Safe to share between threads."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._pool = Pool(connection)
        self._lock = threading.Lock()
        self._credentials: Credentials | None = None
        self._secrets = [value.partition(" ")[2] for name, value in connection.proxy_headers.items() if name != "User-Agent"]
        self.warnings: dict[str, None] = {}  # What the server has warned of, each text once.
        self._patience = Patience(connection.concurrency)
        self._dead: Failure | None = None
        self._stopped = threading.Event()

    def close(self) -> None:
        self._stop(Failure("Interrupted", "The run was interrupted."))
        self._pool.close()

    def open_socket(self, timeout: float) -> tuple[Any, list[tuple[str, str]]]:
        """A connection that is the caller's to upgrade and to close, and the headers that say who we are."""
        headers = self._identity_headers(self._current_credentials())
        return self._pool.dial(timeout), headers

    def send(self, request: Request) -> Answer:
        deadline = time.monotonic() + self.connection.timeout
        pauses = iter(self._patience.pauses())
        maybe_applied = renewed = retried = False
        try:
            while True:
                credentials = self._current_credentials()
                try:
                    answer = self._attempt(request, credentials, self.connection.timeout)
                except ApiError as error:
                    maybe_applied |= error.maybe_applied and request.method != "GET" and not request.dry_run
                    if error.status == 401 and not renewed:
                        renewed = True
                        self._current_credentials(rejected=credentials)
                        continue
                    if error.reason in _PASSING and (pause := next(pauses, None)):
                        pause = max(error.retry_after, pause * random.uniform(0.8, 1.2))
                        if time.monotonic() + pause < deadline:
                            retried = True
                            self._stopped.wait(pause)
                            continue
                    if outage := self._outage(error, credentials, retried=retried, timed_out=time.monotonic() >= deadline):
                        self._stop(outage)
                    raise
                self._patience.answered(on_retry=retried)
                return answer
        except Failure as failure:
            failure.maybe_applied = maybe_applied
            raise

    def _attempt(self, request: Request, credentials: Credentials, timeout: float) -> Answer:
        if request.method == "POST" and self.connection.primary:
            credentials = Credentials()  # To the operator's proxy they only say which owner reference to add.
        answer = self._pool.exchange(request._replace(headers=[*self._identity_headers(credentials), *request.headers]), timeout)
        for text in warning_texts(answer.warnings, secret=request.secret, credentials=self._secrets):
            self.warnings[f"{self.connection.server} warns: {text}"] = None
        if 200 <= answer.status < 300:
            return answer
        failure = refusal(self.connection.server, answer.status, answer.body, secret=request.secret, credentials=self._secrets)
        failure.maybe_applied, failure.retry_after = answer.status >= 500, answer.retry_after
        raise failure

    def _outage(self, error: ApiError, credentials: Credentials, *, retried: bool, timed_out: bool) -> Failure | None:
        """Tells a server that is down, or refuses everything, from one that fails for some objects only.

        Every later request fails with what this returns, so it never holds the server's words about this one's Secret.
        """
        if self._dead or error.reason in ("Unauthorized", "TLSError"):
            return self._dead or error
        if error.reason in _PASSING:
            if self._patience.gave_up(timed_out=timed_out):
                return self._pool.no_answer(socket.timeout(), self.connection.timeout)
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
            self._attempt(Request("GET", "/version"), credentials, min(_PROBE_SECONDS, self.connection.timeout))
        except ApiError as error:
            return error if error.reason in reasons else None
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
                self._pool = Pool(self.connection)  # Open connections still present the old certificate.
        return credentials

    def _identity_headers(self, credentials: Credentials) -> list[tuple[str, str]]:
        authorization = [("Authorization", credentials.authorization)] if credentials.authorization else []
        return [("User-Agent", USER_AGENT), *authorization, *self.connection.impersonation]
