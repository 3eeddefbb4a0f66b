"""The HTTP endpoints: /healthz, /readyz, /metrics and /debug/sync."""

from __future__ import annotations

import json
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Callable, NamedTuple

from ansible.module_utils.basic import missing_required_lib

from ...module_utils._engine.change import FAILED, SKIPPED, UNCHANGED, WRITES
from ...module_utils._kube.errors import InvalidInput
from ...module_utils._kube.resources import Obj
from .settings import LISTEN
from .supervisor import Supervisor

_BACKLOG = 32


class Answer(NamedTuple):
    status: int
    text: str
    content_type: str = "text/plain; charset=utf-8"


class Endpoints:
    """`inspect_sync` gives the result of resource_sync_info. It is None if the file declares no sync."""

    def __init__(self, supervisor: Supervisor, inspect_sync: Callable[[], Obj] | None) -> None:
        self._supervisor, self._inspect_sync = supervisor, inspect_sync
        self._inspecting = threading.Lock()

    def answer(self, path: str) -> Answer:
        routes = {
            "/healthz": self._health,
            "/readyz": self._readiness,
            "/metrics": self._metrics,
            "/debug/sync": self._sync,
        }
        if path not in routes:
            return Answer(HTTPStatus.NOT_FOUND, f"The paths are {', '.join(routes)}.\n")
        return routes[path]()

    def collect(self) -> Iterator[Any]:
        """Called by prometheus_client."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        def family(kind: Any, name: str, meaning: str, *labels: str) -> Any:
            return kind(f"reconcile_kube_{name}", meaning, labels=["role", *labels])

        passes = family(CounterMetricFamily, "passes", "Passes that have ended.")
        writes = family(CounterMetricFamily, "writes", "Objects written.", "action")
        failures = family(CounterMetricFamily, "failures", "Failures, counted in each pass.", "reason")
        objects = family(GaugeMetricFamily, "objects", "Objects, as the last full pass left them.", "state")
        success = family(GaugeMetricFamily, "last_success_timestamp_seconds", "When a pass last went well.")
        for role, journal in self._supervisor.journals.items():
            passes.add_metric([role], journal.passes)
            success.add_metric([role], journal.last_success)
            for action in WRITES:
                writes.add_metric([role, action], journal.writes[action])
            for reason, count in sorted(dict(journal.failures).items()):
                failures.add_metric([role, reason], count)
            if journal.result and self._supervisor.loops:
                counts = journal.result["summary"]
                objects.add_metric(
                    [role, "synced"], counts[UNCHANGED] + counts["created"] + counts["updated"]
                )
                for state in (SKIPPED, FAILED):
                    objects.add_metric([role, state], counts[state])
        leading = float(self._supervisor.holds_lease())
        yield from (passes, writes, failures, objects, success)
        yield GaugeMetricFamily("reconcile_kube_leader", "1 if this process may write.", value=leading)

    def _health(self) -> Answer:
        """An outage is no stall: a restart would not end it."""
        stalled = [role for role, loop in self._supervisor.loops.items() if loop.is_stalled]
        return _verdict(f"Stalled: {', '.join(stalled)}." if stalled else "")

    def _readiness(self) -> Answer:
        """A standby is ready, or a rolling update would never get past it."""
        election, loops = self._supervisor.election, self._supervisor.loops
        if election and not election.lease.is_held:
            known = election.state and not election.failure
            return _verdict("" if known else f"{election.lease.ref} cannot be read or written yet.")
        is_ready = loops and all(loop.is_ready for loop in loops.values())
        return _verdict("" if is_ready else "The first pass has not ended.")

    def _metrics(self) -> Answer:
        try:
            from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
        except ImportError:
            message = missing_required_lib("prometheus_client", reason="for /metrics")
            return Answer(HTTPStatus.NOT_IMPLEMENTED, f"{message}\n")
        registry = CollectorRegistry()
        registry.register(self)
        return Answer(HTTPStatus.OK, generate_latest(registry).decode(), CONTENT_TYPE_LATEST)

    def _sync(self) -> Answer:
        if self._inspect_sync is None:
            return Answer(HTTPStatus.NOT_FOUND, "The variables declare no resource_sync.\n")
        with self._inspecting:  # One at a time, since each reads the cluster.
            result = self._inspect_sync()
        status = HTTPStatus.SERVICE_UNAVAILABLE if result.get("failed") else HTTPStatus.OK
        shown = {
            key: result[key] for key in ("in_sync", "summary", "secrets", "configs", "msg") if key in result
        }
        return Answer(status, json.dumps(shown) + "\n", "application/json")


def _verdict(problem: str) -> Answer:
    return (
        Answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n") if problem else Answer(HTTPStatus.OK, "ok\n")
    )


@contextmanager
def serving(address: tuple[str, int], endpoints: Endpoints) -> Iterator[None]:
    """Raises `InvalidInput` if the address cannot be bound."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5
        wbufsize = -1  # The headers and the body go out together.

        def do_GET(self) -> None:
            answer = endpoints.answer(self.path.partition("?")[0])
            body = answer.text.encode()
            self.send_response_only(answer.status)
            self.send_header("Content-Type", answer.content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Probes come every few seconds, and are no news."""

    # Not HTTPServer, which looks up its own name in DNS before it starts.
    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        allow_reuse_address = daemon_threads = True
        request_queue_size = _BACKLOG

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A client that hangs up is not worth a traceback."""

    try:
        server = Server(address, Handler)
    except (OSError, UnicodeError) as error:
        raise InvalidInput(LISTEN, f"cannot be listened on: {getattr(error, 'strerror', error)}.") from None
    with server:
        # The default of 0.5 s would wake the thread twice a second. It ends with the process.
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 3600}, daemon=True).start()
        yield
