"""The few calls we make to one etcd member, through its JSON gateway."""

from __future__ import annotations

import contextlib
import http.client
import json
import re
import socket
import ssl
import time
from dataclasses import dataclass
from typing import Any

from ..kube.errors import Failure

MAX_REPLY_BYTES = 1 << 20
READ_ATTEMPTS = 3
NO_ANSWER = "no answer within etcd.timeout"
_HEALTH_KEY = "aGVhbHRo"  # "health", which is what etcdctl reads too
# How a certificate spells the extended key usages serverAuth and clientAuth. Python's ssl does not decode them.
_SERVER_AUTH, _CLIENT_AUTH = bytes.fromhex("06082b06010505070301"), bytes.fromhex("06082b06010505070302")
_GATEWAY_OFF = (
    "HTTP 404: etcd's JSON gateway is off, or this is not its client port. etcd 3.4 leaves the gateway off when it starts from "
    "a config file: set enable-grpc-gateway: true there, or pass --enable-grpc-gateway"
)
_SERVER_AUTH_ONLY = (
    "HTTP 503: its server certificate allows only serverAuth, and etcd's JSON gateway presents it to etcd as a client. "
    "Reissue it with the extended key usage clientAuth too"
)
_LOGIN_WANTED = "etcd's user authentication is on, and its JSON gateway takes no certificate as a login, so it cannot be asked"


class EtcdError(Failure):
    """A member gave no usable answer. `status` is the HTTP status if it gave one at all."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__("Unhealthy", message)
        self.status = status


class Dropped(EtcdError):
    """The connection was accepted, then closed with no HTTP answer."""


@dataclass(frozen=True)
class Identity:
    cluster: str
    member: str


@dataclass(frozen=True)
class Listed:
    """An entry of the member list. One that has never started has no name and no URL."""

    id: str
    name: str
    learner: bool
    urls: tuple[str, ...]


@dataclass(frozen=True)
class Status:
    """What a running member says of itself, with or without a quorum."""

    identity: Identity
    learner: bool
    alarms: frozenset[tuple[str, str]]  # Of the whole cluster: a member's id, and the alarm's name.


class EtcdConnection:
    """A conversation with one member. Every answer must come from the member that gave the first."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None, deadline: float) -> None:
        self._http = http.client.HTTPSConnection(host, port, context=tls) if tls else http.client.HTTPConnection(host, port)
        self._deadline = deadline
        self._identity: Identity | None = None
        self._certificate = b""

    def close(self) -> None:
        self._http.close()

    def status(self) -> Status:
        reply = self._call("maintenance/status", {})
        return Status(_identity_in(reply), bool(reply.get("isLearner")), alarms_in(reply.get("errors") or []))

    def members(self) -> tuple[Listed, ...]:
        """The membership as this member last heard it, which is out of date if it is cut off."""
        reply = self._call("cluster/member/list", {})
        try:
            listed = [
                Listed(_hex(one["ID"]), one.get("name", ""), bool(one.get("isLearner")), tuple(one.get("clientURLs", ())))
                for one in reply["members"]
            ]
        except (KeyError, TypeError, ValueError):
            raise EtcdError("its member list is not one that etcd writes") from None
        return tuple(sorted(listed, key=lambda one: (one.name, one.id)))

    def read(self, *, learner: bool) -> None:
        """Read a key. A voter can only answer with a quorum behind it; a learner answers from its own copy."""
        for attempt in range(1, READ_ATTEMPTS + 1):
            try:
                self._call("kv/range", {"key": _HEALTH_KEY, "serializable": learner})
                return
            except EtcdError as error:
                # An election fails the reads in flight on members that are perfectly well.
                if error.status != http.client.SERVICE_UNAVAILABLE or attempt == READ_ATTEMPTS:
                    raise

    def _call(self, path: str, request: dict[str, Any]) -> dict[str, Any]:
        status, body = self._post(f"/v3/{path}", json.dumps(request).encode())
        if status != http.client.OK:
            raise EtcdError(_describe_refusal(status, body, self._certificate), status)
        try:
            reply = json.loads(body)
            identity = _identity_in(reply)
        except (KeyError, TypeError, ValueError, RecursionError):
            raise EtcdError("what answers there is not etcd") from None
        if self._identity not in (None, identity):
            raise EtcdError("several members answer at that address; give each member's own")
        self._identity = identity
        return reply

    def _post(self, path: str, body: bytes) -> tuple[int, bytes]:
        self._http.timeout = time_left(self._deadline)
        try:
            if self._http.sock:
                self._http.sock.settimeout(self._http.timeout)
            self._http.request("POST", path, body, {"Content-Type": "application/json"})
            if isinstance(self._http.sock, ssl.SSLSocket):
                self._certificate = self._http.sock.getpeercert(binary_form=True) or b""
            with self._http.getresponse() as response:
                return response.status, response.read(MAX_REPLY_BYTES)
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise _breakdown(error) from error


def time_left(deadline: float) -> float:
    """Never 0, which would make a socket non-blocking."""
    return max(deadline - time.monotonic(), 0.001)


def _identity_in(reply: dict[str, Any]) -> Identity:
    return Identity(_hex(reply["header"]["cluster_id"]), _hex(reply["header"]["member_id"]))


def _hex(decimal: str) -> str:
    return f"{int(decimal):x}"


def alarms_in(errors: list[str]) -> frozenset[tuple[str, str]]:
    """etcd words one as "memberID:42 alarm:CORRUPT", and leaves the id out if it cannot tell which member is at fault."""
    found = (re.search(r"(?:memberID:\s*(\d{1,20})\s+)?alarm:\s*(\w+)", str(error)) for error in errors)
    return frozenset((_hex(match[1] or "0"), match[2]) for match in found if match)


def _describe_refusal(status: int, body: bytes, certificate: bytes) -> str:
    if status == http.client.NOT_FOUND:
        return _GATEWAY_OFF
    text = body.decode(errors="replace")
    with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError):  # some refusals are plain text
        text = str(json.loads(text)["message"])
    from_gateway = status == http.client.SERVICE_UNAVAILABLE and not text.startswith("etcdserver:")
    if from_gateway and _SERVER_AUTH in certificate and _CLIENT_AUTH not in certificate:
        return _SERVER_AUTH_ONLY
    if "user name is empty" in text or text.startswith("CommonName of client"):
        return f"HTTP {status}: {_LOGIN_WANTED}"
    return f"HTTP {status}: {' '.join(text.split())[:200]}"


def _breakdown(error: Exception) -> EtcdError:
    if isinstance(error, socket.timeout):
        return EtcdError(NO_ANSWER)
    if isinstance(error, ssl.SSLCertVerificationError):
        return EtcdError(f"its certificate is not trusted: {error.verify_message.rstrip('.')}; check etcd.ca_cert")
    if isinstance(error, ssl.SSLError) and "ALERT" in str(error.reason):
        return EtcdError(f"it refused the TLS session: {error.reason}; check the client certificate")
    if isinstance(error, ConnectionRefusedError):
        return EtcdError("connection refused")
    if isinstance(error, (ssl.SSLError, ConnectionError, http.client.HTTPException)):
        return Dropped("it dropped the connection; check that it runs, the client certificate, the scheme and etcd.http_port")
    return EtcdError(str(error))
