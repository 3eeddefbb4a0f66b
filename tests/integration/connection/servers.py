"""Loopback servers that stand between a task and the real API server, or beside it."""

import base64
import json
import select
import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import urllib3


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def jwt(subject, lifetime):
    claims = json.dumps({"sub": subject, "exp": int(time.time()) + lifetime}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        """Keeps the test's output clean."""

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, content=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


@contextmanager
def serving(handler, pair=None, **state):
    """The server has `url`, `state` as attributes, and its handler's records in `seen`. `pair` adds TLS."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if pair:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pair.cert, pair.key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        vars(server).update(
            state, seen=[], url=f"{'https' if pair else 'http'}://127.0.0.1:{server.server_port}"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Tunnel(Handler):
    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers))
        if self.headers.get("Proxy-Authorization") != self.server.expects:
            return self.answer(407)
        self.close_connection = True
        self.send_response(200)
        self.end_headers()
        _relay(self.connection, self.server.cluster)


def _relay(near, cluster):
    with socket.create_connection((cluster.address, cluster.port)) as far, suppress(OSError):
        other = {far: near, near: far}
        while chunk := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
            other[ready].sendall(chunk)


def http_proxy(cluster, login=None, pair=None):
    """Tunnels to `cluster`, whatever host it is asked for."""
    return serving(_Tunnel, pair, cluster=cluster, expects=login and basic(login))


class _Socks(Handler):
    def handle(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0]).decode()

        self.rfile.read(1), counted()  # the version and the ways to log in
        self.wfile.write(b"\x05\x02")
        self.rfile.read(1)
        login = f"{counted()}:{counted()}"
        self.wfile.write(b"\x01\x00")
        assert self.rfile.read(4) == b"\x05\x01\x00\x03", "connect, to a name"
        self.server.seen.append((login, f"{counted()}:{int.from_bytes(self.rfile.read(2))}"))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        _relay(self.connection, self.server.cluster)


def socks_proxy(cluster):
    """Asks for a login, and leads to `cluster` whatever name it is asked for."""
    return serving(_Socks, cluster=cluster)


class _Gateway(Handler):
    def forward(self):
        server, body, presented = self.server, self.body(), self.headers.get(self.server.reads)
        server.seen.append(presented)
        if not server.accepts(presented):
            return self.answer(401)
        headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}
        headers["Authorization"] = f"Bearer {server.cluster.token}"
        if not self.path.startswith(server.prefix):
            return self.answer(404)
        url = server.cluster.url + self.path.removeprefix(server.prefix)
        answer = server.pool.urlopen(self.command, url, body=body, headers=headers)
        self.answer(answer.status, answer.data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward


def gateway(cluster, accepts, pair=None, prefix="", reads="Authorization"):
    """Swaps an Authorization header that it `accepts` for the cluster's token, like the operator's proxy."""
    pool = urllib3.PoolManager(ca_certs=cluster.ca_cert)
    return serving(_Gateway, pair, cluster=cluster, accepts=accepts, pool=pool, prefix=prefix, reads=reads)


class _Issuer(Handler):
    def do_GET(self):
        self.server.seen.append(self.path)
        self.answer(200, json.dumps({"token_endpoint": f"{self.server.url}/token"}).encode())

    def do_POST(self):
        server, form = self.server, dict(parse_qsl(self.body().decode()))
        server.seen.append({**form, "authorization": self.headers.get("Authorization")})
        if form["refresh_token"] != server.refresh_token:
            return self.answer(
                400,
                json.dumps({"error": "invalid_grant", "error_description": form["refresh_token"]}).encode(),
            )
        tokens = {"id_token": server.id_token, "access_token": "unused", "token_type": "Bearer"}
        if server.rotates:
            tokens["refresh_token"] = server.refresh_token = server.refresh_token + "-next"
        self.answer(200, json.dumps(tokens).encode())


def issuer(pair, refresh_token, *, rotates):
    """An OIDC issuer. If it `rotates`, each refresh token is good for one use."""
    return serving(_Issuer, pair, refresh_token=refresh_token, rotates=rotates, id_token=jwt("renewed", 3600))


@contextmanager
def silent_server():
    """Yields a URL, and the listener behind it, which takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", listener


@contextmanager
def closed_port():
    """Yields host:port of a socket that is ours, and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


class _Scripted(Handler):
    def do_GET(self):
        self.server.seen.append(self)
        with suppress(OSError):
            self.server.script(self)

    do_DELETE = do_GET

    def do_POST(self):
        self.form = dict(parse_qsl(self.body().decode(), keep_blank_values=True))
        self.do_GET()


def scripted(script, pair=None):
    """Calls `script` with the handler of each request. `seen` lists those handlers."""
    return serving(_Scripted, pair, script=script)


class _Firewall(Handler):
    def handle(self):
        server, near = self.server, self.connection
        server.seen.append(near)
        with (
            socket.create_connection((server.cluster.address, server.cluster.port)) as far,
            suppress(OSError),
        ):
            other = {far: near, near: far}
            while chunk := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                server.bytes += len(chunk)
                if near not in server.forgotten:
                    other[ready].sendall(chunk)


@contextmanager
def firewall(cluster):
    """Passes TCP on to `cluster`. After `forget()`, the connections made so far silently lose all data."""
    with serving(_Firewall, cluster=cluster, forgotten=[], bytes=0) as server:
        server.url = server.url.replace("http", "https")
        server.forget = lambda: server.forgotten.extend(server.seen)
        yield server
