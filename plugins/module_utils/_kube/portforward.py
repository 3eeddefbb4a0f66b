"""Reaches a pod's port from this machine, through the API server's port-forward."""

from __future__ import annotations

import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any

from .client import Client
from .errors import ApiError, Failure, connection_error, library_missing, status_error
from .resources import POD, Ref

_PROTOCOL = "v4.channel.k8s.io"
_CHUNK_BYTES = 64 * 1024


@contextmanager
def forward(client: Client, namespace: str, pod: str, port: int, timeout: float) -> Iterator[int]:
    """Yields a port on 127.0.0.1 whose connections reach `port` in the pod. Any thread may open any number.

    If the API server refuses, this raises on entry. A later fault, such as a closed port, only drops the
    local connection; its cause is added to any `Failure` that leaves the block. `timeout` bounds each
    step of connecting and each write, but not how long a connection may stay idle.
    """
    with closing(_Forwarder(client, Ref(POD, namespace, pod), port, timeout)) as forwarder:
        try:
            yield forwarder.local_port
        except Failure as failure:
            if forwarder.error:
                failure.message += f" The port-forward reported: {forwarder.error}"
            raise


def _open_websocket(client: Client, pod: Ref, port: int, timeout: float) -> Any:
    """We make the handshake, because the package's omits impersonation and would act as the wrong user."""
    try:
        import websocket
    except ImportError:
        raise library_missing("Port-forward", "websocket-client") from None
    server = client.connection.server
    # From the transport, so that TLS and proxies work exactly as for every other request.
    connection, headers = client.transport.open_socket(timeout)
    try:
        opened = websocket.create_connection(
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
        raise _forward_error(
            server, pod, error.status_code, getattr(error, "resp_body", None) or b"", credentials
        ) from None
    except (websocket.WebSocketException, OSError) as error:
        cause = socket.timeout() if isinstance(error, websocket.WebSocketTimeoutException) else error
        raise connection_error(server, cause, timeout, via_proxy=bool(client.connection.proxy)) from None
    if not isinstance(connection, socket.socket):
        # TLS inside a proxy's TLS buffers data where the package's select() cannot see it.
        opened.sock, far_end = socket.socketpair()
        threading.Thread(target=_decrypt, args=(connection, far_end, timeout), daemon=True).start()
    return opened


def _decrypt(encrypted: Any, plain: socket.socket, timeout: float) -> None:
    with closing(encrypted), plain, selectors.DefaultSelector() as selector, suppress(OSError):
        selector.register(encrypted, selectors.EVENT_READ)
        selector.register(plain, selectors.EVENT_READ)
        plain.settimeout(timeout)
        while True:
            encrypted.settimeout(0)
            with suppress(BlockingIOError, ssl.SSLWantReadError):
                _copy(encrypted, plain)
                return
            if any(key.fileobj is plain for key, _events in selector.select()):
                if not (data := plain.recv(_CHUNK_BYTES)):
                    return
                encrypted.settimeout(timeout)
                encrypted.sendall(data)


def _copy(source: Any, destination: Any) -> None:
    while data := source.recv(_CHUNK_BYTES):
        destination.sendall(data)


@cache
def _port_forward_class() -> Any:
    try:
        from kubernetes.stream.ws_client import PortForward
    except ImportError:
        raise library_missing("Port-forward", "kubernetes") from None

    class QuietPortForward(PortForward):
        def _proxy(self) -> None:
            """After a reset, the package's thread would print a traceback and leave its reader waiting."""
            with suppress(Exception):
                super()._proxy()
            self.websocket.shutdown()
            for port in self.local_ports.values():
                port.python.close()

    return QuietPortForward


def _forward_error(server: str, pod: Ref, status: int, body: bytes, credentials: list[str]) -> ApiError:
    failure = status_error(server, status, body, credentials=credentials)
    remedy = (
        f" It needs get and create on pods/portforward in namespace {pod.namespace}." if status == 403 else ""
    )
    cause = failure.message.rstrip(".")
    return ApiError(
        failure.reason, f"Cannot port-forward to pod {pod.namespace}/{pod.name}: {cause}.{remedy}", status
    )


class _Forwarder:
    """A listener on loopback. Each connection to it gets a WebSocket, which can carry only one stream."""

    def __init__(self, client: Client, pod: Ref, port: int, timeout: float) -> None:
        self.error = ""
        self._port, self._port_forward = port, _port_forward_class()
        self._open = lambda: _open_websocket(client, pod, port, timeout)
        self._unused = self._open()
        self._accepted: list[socket.socket] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.local_port: int = self._listener.getsockname()[1]
        self._closed, self._closer = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self._closer.close()  # Makes `_closed` readable, which wakes the acceptor.
        self._acceptor.join()
        self._listener.close()
        self._closed.close()
        for local in self._accepted:
            _shut_down(local)
        if self._unused:
            self._unused.shutdown()

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector, suppress(OSError):
            selector.register(self._closed, selectors.EVENT_READ)
            selector.register(self._listener, selectors.EVENT_READ)
            while all(key.fileobj is self._listener for key, _events in selector.select()):
                local = self._listener.accept()[0]
                self._accepted.append(local)
                opened, self._unused = self._unused, None
                threading.Thread(target=self._serve, args=(local, opened), daemon=True).start()

    def _serve(self, local: socket.socket, opened: Any) -> None:
        with local:
            try:
                tunnel = self._port_forward(opened or self._open(), [self._port])
            except Failure as failure:
                self.error = failure.message
                return
            with closing(tunnel.socket(self._port)) as remote:
                sender = threading.Thread(target=_send_all, args=(local, remote), daemon=True)
                sender.start()
                with suppress(OSError):
                    local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    _copy(remote, local)
                self.error = (tunnel.error(self._port) or self.error).strip()
                _shut_down(local)
                sender.join()


def _send_all(local: socket.socket, remote: Any) -> None:
    with suppress(OSError):
        _copy(local, remote)
    _shut_down(remote)


def _shut_down(sock: Any) -> None:
    """Unlike close(), this wakes a thread that is reading from the socket."""
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
