"""Reaches a pod's port from this machine, through the API server's port-forward."""

from __future__ import annotations

import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from .client import Client
from .errors import ApiError, Failure
from .resources import POD, Ref
from .responses import no_answer, refusal

_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = b"\x00", b"\x01"  # The first byte of a message names its channel.


@contextmanager
def forward(client: Client, namespace: str, pod: str, port: int, timeout: float) -> Iterator[int]:
    """Yields a port on 127.0.0.1 whose connections reach `port` in the pod. Any number may be open, from any threads.

    A refusal by the API server raises on entry. What goes wrong later, such as a port that is closed, only drops the local
    connection; the cause is added to the message of a `Failure` that leaves the block. `timeout` bounds each step of
    connecting and each write, not how long a connection may stay idle.
    """
    with closing(_Forwarder(client, Ref(POD, namespace, pod), port, timeout)) as forwarder:
        try:
            yield forwarder.local_port
        except Failure as failure:
            if forwarder.trouble:
                failure.message += f" The port-forward reported: {forwarder.trouble}"
            raise


def _open_websocket(client: Client, pod: Ref, port: int, timeout: float) -> Any:
    try:
        import websocket
    except ImportError:
        raise Failure("LibraryMissing", "Port-forward needs the Python package websocket-client where this task runs.") from None
    server = client.connection.server
    # From the transport, so that TLS and proxies work exactly as for every other request.
    connection, headers = client.transport.open_socket(timeout)
    try:
        return websocket.create_connection(
            f"ws{server.removeprefix('http')}{pod.path('portforward')}?ports={port}",
            socket=connection,
            timeout=timeout,
            # The transport holds UTF-8 bytes as Latin-1 text, and this library encodes text itself.
            header=[f"{name}: {value.encode('latin-1').decode()}" for name, value in headers],
            subprotocols=[_PROTOCOL],
            suppress_origin=True,
            redirect_limit=0,  # A redirect would carry the credentials elsewhere.
        )
    except websocket.WebSocketBadStatusException as error:
        credentials = [value.partition(" ")[2] for name, value in headers if name == "Authorization"]
        raise _refused(server, pod, error.status_code, getattr(error, "resp_body", None) or b"", credentials) from None
    except (websocket.WebSocketException, OSError) as error:
        cause = socket.timeout() if isinstance(error, websocket.WebSocketTimeoutException) else error
        raise no_answer(server, cause, timeout, via_proxy=bool(client.connection.proxy)) from None


def _refused(server: str, pod: Ref, status: int, body: bytes, credentials: list[str]) -> ApiError:
    failure = refusal(server, status, body, credentials=credentials)
    remedy = f" It needs get and create on pods/portforward in namespace {pod.namespace}." if status == 403 else ""
    cause = failure.message.rstrip(".")
    return ApiError(failure.reason, f"Cannot port-forward to pod {pod.namespace}/{pod.name}: {cause}.{remedy}", status)


class _Forwarder:
    """A listener, and for each of its connections a thread and a websocket, which carries just one."""

    def __init__(self, client: Client, pod: Ref, port: int, timeout: float) -> None:
        self.trouble = ""
        self._open = lambda: _open_websocket(client, pod, port, timeout)
        self._timeout = timeout
        self._unused = self._open()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.local_port: int = self._listener.getsockname()[1]
        self._closed, self._closer = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self._closer.close()  # Makes `_closed` readable, which wakes every thread.
        self._acceptor.join()
        self._listener.close()
        self._closed.close()
        if self._unused:
            self._unused.shutdown()

    def _accept(self) -> None:
        with suppress(OSError):
            for _listener in _readable(self._closed, self._listener):
                local = self._listener.accept()[0]
                remote, self._unused = self._unused, None
                threading.Thread(target=self._carry, args=(local, remote, self._closed.dup()), daemon=True).start()

    def _carry(self, local: socket.socket, remote: Any, closed: socket.socket) -> None:
        import websocket

        with local, closed:
            try:
                remote = remote or self._open()
            except Failure as failure:
                self.trouble = failure.message
                return
            with suppress(OSError, websocket.WebSocketException):
                self._pump(local, remote, closed)
            remote.shutdown()

    def _pump(self, local: socket.socket, remote: Any, closed: socket.socket) -> None:
        local.settimeout(self._timeout)
        local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        greeted: set[bytes] = set()
        for ready in _readable(closed, local, remote.sock):
            if ready is local:
                if not (data := local.recv(65536)):
                    return
                remote.settimeout(self._timeout)
                remote.send_binary(_DATA + data)
            for message in _arrived(remote):
                channel, payload = message[:1], message[1:]
                if channel not in greeted:
                    greeted.add(channel)
                    payload = payload[2:]  # Each channel starts with the port's number.
                if channel == _DATA:
                    local.sendall(payload)
                elif channel == _ERROR and payload:
                    self.trouble = payload.decode(errors="replace").strip()
                    return


def _readable(closed: socket.socket, *sockets: Any) -> Iterator[Any]:
    """Yields one of `sockets` whenever it can be read, until `closed` can."""
    with selectors.DefaultSelector() as selector:
        for each in (closed, *sockets):
            selector.register(each, selectors.EVENT_READ)
        while closed not in (ready := [key.fileobj for key, _events in selector.select()]):
            yield from ready


def _arrived(remote: Any) -> Iterator[bytes]:
    """Yields the messages that can be read without waiting. TLS may hold some of which a selector knows nothing."""
    import websocket

    remote.settimeout(0)
    with suppress(BlockingIOError, ssl.SSLWantReadError):
        while True:
            opcode, message = remote.recv_data()
            if opcode == websocket.ABNF.OPCODE_CLOSE:
                raise ConnectionResetError
            yield message
