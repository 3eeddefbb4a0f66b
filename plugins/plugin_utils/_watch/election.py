"""Keeps trying for the Lease, and renews it, on a thread of its own."""

from __future__ import annotations

import secrets
import socket
import threading
from dataclasses import replace
from typing import Callable

from ...module_utils._engine.lease import RENEW_SECONDS, RETRY_SECONDS, Lease
from ...module_utils._engine.parallel import attempt
from ...module_utils._kube.client import Client
from ...module_utils._kube.config import Connection
from ...module_utils._kube.errors import Failure
from ...module_utils._kube.resources import Ref
from .journal import Print, log_line

# Short, so that a renewal that hangs can be sent again before the deadline.
_REQUEST_SECONDS = 2.5


class Election:
    """Sends nothing until `start`. `wake` is called when the state changes."""

    def __init__(self, connection: Connection, ref: Ref, print_line: Print) -> None:
        client = Client(replace(connection, timeout=min(connection.timeout, _REQUEST_SECONDS)))
        self.lease = Lease(client, ref, f"{socket.gethostname()}_{secrets.token_hex(4)}")
        self.failure: Failure | None = None  # Of the last attempt.
        self.state = ""  # In words. Empty until the first attempt has ended.
        self._print = print_line
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, wake: Callable[[], None]) -> None:
        self._thread = threading.Thread(target=self._run, args=(wake,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Releases the Lease, so nothing may write any more."""
        self._stopping.set()
        if self._thread:
            self._thread.join(2 * _REQUEST_SECONDS)

    def _run(self, wake: Callable[[], None]) -> None:
        lease, pause = self.lease, 0.0
        while not self._stopping.wait(pause):
            was_held = lease.is_held
            self.failure = attempt(lease.acquire_or_renew)
            if self.failure:
                state = f"failed: {self.failure.message}"
            elif lease.is_held:
                state = f"leading as {lease.identity}"
            else:
                state = f"standing by for {lease.holder or 'another candidate'}"
            if (state, lease.is_held) != (self.state, was_held):
                self.state = state
                self._print(log_line(str(lease.ref), state))
                wake()
            pause = RENEW_SECONDS if lease.is_held and not self.failure else RETRY_SECONDS
        lease.release()
