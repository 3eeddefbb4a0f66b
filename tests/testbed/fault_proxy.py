"""A proxy on loopback, in front of a real API server, that breaks the requests a test picks.

`testbed.faults` has the faults.
"""

import contextlib
import json
import queue
import re
import secrets
import select
import socket
import ssl
import threading
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import urllib3

from .processes import scratch_dir, wait_for

_OBJECT_PATH = re.compile(
    r"(?P<collection>/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?/(?P<resource>[^/]+))"
    r"(?:/(?P<name>[^/]+)(?:/(?P<subresource>.+))?)?"
)
_PASSED_ON = ("Accept", "Authorization", "Content-Type", "User-Agent")
_PASSED_BACK = ("Content-Type", "Retry-After", "Warning")


class Drop(Exception):
    """Raised by a fault to close the connection with no answer."""


@dataclass
class Answer:
    status: int
    body: bytes
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})
    cut: bool = False  # The connection closes halfway through the body.
    # For a watch: an iterator of lines, which are sent in place of the body as they come.
    events: object = None


class Request:
    """One request. `collection`, `namespace`, `resource`, `name` and `subresource` are empty where they do
    not apply.
    """

    def __init__(self, method, target, headers, body, connection):
        self.method, self.headers, self.body = method, headers, body
        self.path, _, query = target.partition("?")
        self.query = dict(parse_qsl(query))
        parts = _OBJECT_PATH.fullmatch(self.path)
        self.collection, self.namespace, self.resource, self.name, self.subresource = (
            parts.groups("") if parts else [""] * 5
        )
        if method == "POST":
            self.name = json.loads(body)["metadata"].get("name", "")
        self.stored = None  # The real server's answer, if the request got that far.
        self.faults = []
        self.client_port = connection.getpeername()[1]
        self._connection = connection

    @property
    def object_path(self):
        return f"{self.collection}/{self.name}"

    @property
    def dry_run(self):
        """The server reads the options of a DELETE from its body if it has one, and only otherwise from the
        query.
        """
        if self.method == "DELETE" and self.body:
            return bool(json.loads(self.body).get("dryRun"))
        return "dryRun" in self.query

    @property
    def is_write(self):
        return self.method != "GET" and not self.dry_run

    @property
    def is_list(self):
        return self.method == "GET" and bool(self.resource) and not self.name and not self.is_watch

    @property
    def is_watch(self):
        return self.query.get("watch") in ("true", "1")

    @property
    def landed(self):
        return self.is_write and self.stored is not None and self.stored.status < 300

    @property
    def has_hung_up(self):
        return self._connection.fileno() < 0 or bool(select.select([self._connection], [], [], 0)[0])

    def wait_for_hang_up(self):
        select.select([self._connection], [], [])

    def __repr__(self):
        query = "&".join(
            f"{key}={'...' if key == 'continue' else value}" for key, value in self.query.items()
        )
        where = (self.object_path if self.method == "POST" else self.path) + (f"?{query}" if query else "")
        return " ".join(
            [
                self.method,
                where,
                str(self.stored.status) if self.stored else "-",
                *(f"[{f}]" for f in self.faults),
            ]
        )


@dataclass
class _Rule:
    fault: object
    when: object
    times: float
    name: str


class FaultProxy:
    """Use it in a `with` block, and give `kubeconfig` to the code under test.

    `log` lists the requests as they arrived.

    That kubeconfig holds a token of the proxy's own, which it swaps for `token` until expire_token() is
    called.
    """

    def __init__(self, cluster, token=None):
        self.log = []
        self.tokens = []  # All that it has issued.
        self._upstream_url, self._upstream_token = cluster.url, token or cluster.token
        self._upstream = urllib3.PoolManager(ca_certs=cluster.ca_cert, maxsize=32, retries=False, timeout=120)
        self._rules = []
        self._connections = set()
        self._silenced = set()
        self._watches = {}  # The queue of each open watch, by its request.
        self._mistakes = []
        self._lock = threading.Lock()
        serving = cluster.ca.issue("fault-proxy", hosts=["127.0.0.1"])
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(serving.cert, serving.key)
        self._server = _Server(("127.0.0.1", 0), self._serve)
        self.url = f"https://127.0.0.1:{self._server.server_port}"
        self._token_file = scratch_dir("proxy") / "token"
        self.expire_token(renewed=True)
        user = {"tokenFile": str(self._token_file)}
        self.kubeconfig = cluster.write_kubeconfig(f"proxy-{self._server.server_port}", user, self.url)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        self.interrupt_watches(lambda request: None)
        self._upstream.clear()
        self._raise_mistakes()

    def inject(self, fault, when=lambda request: True, times=float("inf"), name=None):
        """`fault(request, forward)` answers the first `times` requests that `when` picks.

        Earlier faults wrap later ones.
        """
        self._rules.append(_Rule(fault, when, times, name or fault.__name__))

    def heal(self):
        """Removes every fault, and starts a new log."""
        self._rules, self.log = [], []
        self.expire_token(renewed=True)

    def expire_token(self, *, renewed):
        """The server refuses the token from now on.

        If it is `renewed`, the kubeconfig's token file holds a good one.
        """
        with self._lock:
            token = secrets.token_hex(16)
            if renewed:
                self.tokens.append(token)
                draft = Path(f"{self._token_file}.new")
                draft.write_text(token)
                draft.replace(self._token_file)
            self._valid_authorization = f"Bearer {token}"

    @property
    def watches(self):
        """The requests of the watches that are open."""
        return list(self._watches)

    def interrupt_watches(self, fault, when=lambda request: True):
        """Puts `fault(request)` into the open watches that `when` picks, after their events so far.

        It returns lines to send before the watch goes on, or None to end it, or raises Drop. It may block.
        """
        for request, events in list(self._watches.items()):
            if when(request):
                request.faults.append(fault.__name__)
                events.put(fault)

    def silence_connections(self):
        """Nothing more passes on the open connections, as when a firewall forgets them. New ones work."""
        self._silenced.update(self._connections)

    def drain(self):
        """Waits until the clients have gone, and so all that they sent has been dealt with."""
        wait_for(lambda: not self._connections, "the proxy's connections to end", interval=0.005)
        self._raise_mistakes()

    def _raise_mistakes(self):
        """A fault that crashes would otherwise pass for a dropped connection."""
        if self._mistakes:
            raise self._mistakes.pop()

    def _serve(self, plain, address, server):
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            contextlib.suppress(OSError),
            self._tls.wrap_socket(plain, True, do_handshake_on_connect=False) as connection,
        ):
            self._connections.add(connection)
            try:
                connection.do_handshake()
                _Handler(self._answer, connection, address, server)
            except (OSError, Drop):
                pass
            except Exception as mistake:
                self._mistakes.append(mistake)
            finally:
                self._connections.discard(connection)
                self._silenced.discard(connection)

    def _hang_if_silenced(self, request):
        if request._connection in self._silenced:
            request.wait_for_hang_up()
            raise Drop

    def _answer(self, request):
        self._hang_if_silenced(request)
        with self._lock:
            self.log.append(request)
            rules = [rule for rule in self._rules if rule.times > 0 and rule.when(request)]
            for rule in rules:
                rule.times -= 1
        forward = self._forward
        for rule in reversed(rules):
            forward = partial(_apply, rule, forward)
        return forward(request)

    def _forward(self, request):
        headers = dict(request.headers)
        if headers.get("Authorization") == self._valid_authorization:
            headers["Authorization"] = f"Bearer {self._upstream_token}"
        url = f"{self._upstream_url}{request.path}?{urlencode(request.query)}"
        try:
            response = self._upstream.request(
                request.method,
                url,
                body=request.body or None,
                headers=headers,
                preload_content=not request.is_watch,
            )
        except urllib3.exceptions.HTTPError:
            raise Drop from None
        kept = {name: response.headers[name] for name in _PASSED_BACK if name in response.headers}
        if request.is_watch and response.status == 200:
            request.stored = Answer(200, b"", kept, events=self._events(request, response))
        else:
            request.stored = Answer(response.status, response.data, kept)
        return request.stored

    def _events(self, request, response):
        events = self._watches[request] = queue.SimpleQueue()
        threading.Thread(target=_pump, args=(response, events), daemon=True).start()
        try:
            while not request.has_hung_up:
                with contextlib.suppress(queue.Empty):
                    item = events.get(timeout=0.1)
                    self._hang_if_silenced(request)
                    lines = [item] if isinstance(item, bytes) else item(request)
                    if lines is None:
                        return
                    yield from lines
        finally:
            del self._watches[request]
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                response.shutdown()


def _pump(response, events):
    def broken(request):
        raise Drop

    pending = b""
    try:
        for chunk in response.stream():
            *lines, pending = (pending + chunk).split(b"\n")
            for line in lines:
                events.put(line + b"\n")
        events.put(lambda request: None)
    except urllib3.exceptions.HTTPError:
        events.put(broken)


def _apply(rule, forward, request):
    request.faults.append(rule.name)
    return rule.fault(request, forward)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, answer, *arguments):
        self._answer = answer
        super().__init__(*arguments)

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise Drop
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        answer = self._answer(Request(self.command, self.path, headers, body, self.connection))
        self.send_response_only(answer.status)
        framing = {"Transfer-Encoding": "chunked"} if answer.events else {"Content-Length": len(answer.body)}
        for name, value in {**answer.headers, **framing}.items():
            self.send_header(name, value)
        self.end_headers()
        if answer.events and not answer.cut:
            with contextlib.closing(answer.events):
                for line in answer.events:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.wfile.write(answer.body[: len(answer.body) // 2] if answer.cut else answer.body)
        self.close_connection = answer.cut

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET
