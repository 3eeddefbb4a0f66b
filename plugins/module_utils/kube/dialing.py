"""Opens a socket to the API server: directly or through a proxy, and then past the TLS handshake."""

from __future__ import annotations

import http.client
import socket
import ssl
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from .connection import Connection
from .errors import Failure
from .tls import client_context

DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Dialer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._proxy = urlsplit(connection.proxy)
        self.server = urlsplit(connection.server)
        # Proxies tunnel only TLS. They take a plain request themselves, and pass it on.
        self.ends_at_proxy = self._proxy.scheme in ("http", "https") and connection.tls is None

    def dial(self, timeout: float) -> Any:
        sock = self._through_proxy(timeout) if self._connection.proxy else socket.create_connection(address(self.server), timeout)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tls, name = self._connection.tls, (self._connection.server_name or address(self.server)[0]).rstrip(".")
        if tls is None:
            return sock
        return _tls_in_tls(sock, tls, name) if isinstance(sock, ssl.SSLSocket) else tls.wrap_socket(sock, server_hostname=name)

    def _through_proxy(self, timeout: float) -> Any:
        if self._proxy.scheme.startswith("socks"):
            return _through_socks(self._proxy, address(self.server), timeout)
        if self._proxy.scheme == "https":
            link: Any = http.client.HTTPSConnection(*address(self._proxy), timeout=timeout, context=self._proxy_tls)
        else:
            link = http.client.HTTPConnection(*address(self._proxy), timeout=timeout)
        link.connect()
        if not self.ends_at_proxy:
            self._open_tunnel(link)
        return link.sock

    def _open_tunnel(self, link: http.client.HTTPConnection) -> None:
        """Not set_tunnel, which would send the proxy's login before the proxy's own TLS has begun."""
        host, port = address(self.server)
        target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        link.request("CONNECT", target, headers={"Host": target, **self._connection.proxy_headers})
        with http.client.HTTPResponse(link.sock, method="CONNECT") as answer:
            answer.begin()
        if answer.status != http.client.OK:
            link.close()
            raise OSError(f"it answered {answer.status} when asked for a tunnel")

    @cached_property
    def _proxy_tls(self) -> ssl.SSLContext:
        tls = self._connection.tls
        return client_context("proxy", "", verify=tls is None or tls.verify_mode != ssl.CERT_NONE)


def address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or DEFAULT_PORTS[url.scheme]


def _tls_in_tls(sock: ssl.SSLSocket, tls: ssl.SSLContext, name: str) -> Any:
    try:
        from urllib3.util.ssltransport import SSLTransport
    except ImportError:
        raise Failure("LibraryMissing", "An https proxy needs the Python package urllib3 where this task runs.") from None
    return SSLTransport(sock, tls, name)


def _through_socks(proxy: SplitResult, server: tuple[str, int], timeout: float) -> Any:
    try:
        import socks
    except ImportError:
        raise Failure("LibraryMissing", "A SOCKS proxy needs the Python package PySocks where this task runs.") from None
    host, port = address(proxy)
    return socks.create_connection(
        server,
        timeout,
        proxy_type=socks.SOCKS5,
        proxy_addr=host,
        proxy_port=port,
        proxy_rdns=True,  # As for kubectl, the proxy resolves the name.
        proxy_username=unquote(proxy.username or "") or None,
        proxy_password=unquote(proxy.password or "") or None,
    )
