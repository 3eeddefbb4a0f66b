"""The HTTP endpoints: /healthz, /readyz, /metrics and /debug/sync."""

from __future__ import annotations

import json
import socket
import socketserver
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Callable, NamedTuple
from urllib.parse import parse_qsl

from ansible.module_utils.basic import missing_required_lib

from ...module_utils._engine.change import FAILED, SKIPPED, UNCHANGED, WRITES
from ...module_utils._kube.errors import InvalidInput
from ...module_utils._kube.resources import Obj
from .settings import LISTEN
from .supervisor import Supervisor

_BACKLOG = 32


class Response(NamedTuple):
    status: int
    text: str
    content_type: str = "text/plain; charset=utf-8"


class Watched(NamedTuple):
    """One host. `inspect_sync` gives the result of resource_sync_info, and is None if there is no sync."""

    supervisor: Supervisor
    inspect_sync: Callable[[], Obj] | None


class Endpoints:
    """With `fleet`, the hosts come from an inventory, and every response names them."""

    def __init__(self, hosts: Mapping[str, Watched], *, fleet: bool) -> None:
        self._hosts, self._fleet = hosts, fleet
        self._inspecting = {host: threading.Lock() for host in hosts}

    def respond(self, target: str) -> Response:
        path, _, query = target.partition("?")
        routes = {
            "/healthz": self._health,
            "/readyz": self._readiness,
            "/metrics": self._metrics,
            "/debug/sync": lambda: self._sync(dict(parse_qsl(query)).get("host", "")),
        }
        if path not in routes:
            return Response(HTTPStatus.NOT_FOUND, f"The paths are {', '.join(routes)}.\n")
        return routes[path]()

    def collect(self) -> Iterator[Any]:
        """Called by prometheus_client."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        def family(kind: Any, name: str, meaning: str, *labels: str) -> Any:
            return kind(
                f"reconcile_kube_{name}", meaning, labels=["host", *labels] if self._fleet else labels
            )

        passes = family(CounterMetricFamily, "passes", "Passes that have ended.", "role")
        writes = family(CounterMetricFamily, "writes", "Objects written.", "role", "action")
        failures = family(
            CounterMetricFamily, "failures", "Failures, counted in each pass.", "role", "reason"
        )
        objects = family(
            GaugeMetricFamily, "objects", "Objects, as the last full pass left them.", "role", "state"
        )
        success = family(
            GaugeMetricFamily, "last_success_timestamp_seconds", "When a pass last went well.", "role"
        )
        leader = family(GaugeMetricFamily, "leader", "1 if this process may write.")
        for host, (supervisor, _inspect) in self._hosts.items():
            where = [host] if self._fleet else []
            leader.add_metric(where, float(supervisor.holds_lease()))
            for role, journal in supervisor.journals.items():
                passes.add_metric([*where, role], journal.passes)
                success.add_metric([*where, role], journal.last_success)
                for action in WRITES:
                    writes.add_metric([*where, role, action], journal.writes[action])
                for reason, count in sorted(dict(journal.failures).items()):
                    failures.add_metric([*where, role, reason], count)
                if journal.result and supervisor.loops:
                    counts = journal.result["summary"]
                    synced = counts[UNCHANGED] + counts["created"] + counts["updated"]
                    objects.add_metric([*where, role, "synced"], synced)
                    for state in (SKIPPED, FAILED):
                        objects.add_metric([*where, role, state], counts[state])
        yield from (passes, writes, failures, objects, success, leader)

    def _health(self) -> Response:
        """An outage is no stall: a restart would not end it."""
        stalled = [
            f"{role} of {host}" if self._fleet else role
            for host, one in self._hosts.items()
            for role, loop in one.supervisor.loops.items()
            if loop.is_stalled
        ]
        return _verdict(f"Stalled: {', '.join(stalled)}." if stalled else "")

    def _readiness(self) -> Response:
        """A Lease that is out of reach counts only if all are, or one outage would block every update."""
        supervisors = {host: one.supervisor for host, one in self._hosts.items()}
        reachable = {
            host: one for host, one in supervisors.items() if not (one.election and one.election.failure)
        }
        problems = [
            f"[{host}] {problem}" if self._fleet else problem
            for host, supervisor in (reachable or supervisors).items()
            if (problem := _why_not_ready(supervisor))
        ]
        return _verdict("\n".join(problems))

    def _metrics(self) -> Response:
        try:
            from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
        except ImportError:
            message = missing_required_lib("prometheus_client", reason="for /metrics")
            return Response(HTTPStatus.NOT_IMPLEMENTED, f"{message}\n")
        registry = CollectorRegistry()
        registry.register(self)
        return Response(HTTPStatus.OK, generate_latest(registry).decode(), CONTENT_TYPE_LATEST)

    def _sync(self, host: str) -> Response:
        if not host and len(self._hosts) == 1:
            (host,) = self._hosts
        if host not in self._hosts:
            return Response(HTTPStatus.NOT_FOUND, f"Add ?host= and one of {', '.join(self._hosts)}.\n")
        if (inspect := self._hosts[host].inspect_sync) is None:
            return Response(HTTPStatus.NOT_FOUND, "The variables declare no resource_sync.\n")
        with self._inspecting[host]:  # One at a time, since each reads the cluster.
            result = inspect()
        status = HTTPStatus.SERVICE_UNAVAILABLE if result.get("failed") else HTTPStatus.OK
        shown = {
            key: result[key] for key in ("in_sync", "summary", "secrets", "configs", "msg") if key in result
        }
        return Response(status, json.dumps(shown) + "\n", "application/json")


def _why_not_ready(supervisor: Supervisor) -> str:
    """A standby is ready, or a rolling update would never get past it."""
    election, loops = supervisor.election, supervisor.loops
    if election and not election.lease.is_held:
        known = election.state and not election.failure
        return "" if known else f"{election.lease.ref} cannot be read or written yet."
    return "" if loops and all(loop.is_ready for loop in loops.values()) else "The first pass has not ended."


def _verdict(problem: str) -> Response:
    return (
        Response(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n")
        if problem
        else Response(HTTPStatus.OK, "ok\n")
    )


@contextmanager
def serving(address: tuple[str, int], endpoints: Endpoints) -> Iterator[None]:
    """Raises `InvalidInput` if the address cannot be bound."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5
        wbufsize = -1  # The headers and the body go out together.

        def do_GET(self) -> None:
            response = endpoints.respond(self.path)
            body = response.text.encode()
            self.send_response_only(response.status)
            self.send_header("Content-Type", response.content_type)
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
