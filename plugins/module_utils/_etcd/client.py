"""The few calls that we make to one etcd member, through its JSON gateway."""

from __future__ import annotations

import json
import re
import socket
import ssl
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

from .._kube.errors import ApiError, Failure
from .._kube.http import Pool, Request, TooLarge
from .._kube.reasons import Reason

MAX_REPLY_BYTES = 1 << 20
READ_ATTEMPTS = 3
NO_ANSWER = "no answer within etcd.timeout"
_HEALTH_KEY = "aGVhbHRo"  # "health", which is what etcdctl reads too
# The extended key usages serverAuth and clientAuth, in DER. Python's ssl does not decode them.
_SERVER_AUTH, _CLIENT_AUTH = bytes.fromhex("06082b06010505070301"), bytes.fromhex("06082b06010505070302")
_GATEWAY_OFF = (
    "HTTP 404: etcd's JSON gateway is off, or this is not its client port. etcd 3.4 leaves the gateway off "
    "when it starts from a config file: set enable-grpc-gateway: true there, or pass --enable-grpc-gateway"
)
_SERVER_AUTH_ONLY = (
    "HTTP 503: its server certificate allows only serverAuth, and etcd's JSON gateway presents it to etcd "
    "as a client. Reissue it with the extended key usage clientAuth too"
)
_LOGIN_WANTED = (
    "etcd's user authentication is on, and its JSON gateway takes no certificate as a login, "
    "so it cannot be asked"
)
_DROPPED = (
    "it dropped the connection; check that it runs, the client certificate, the scheme and etcd.http_port"
)


class EtcdError(Failure):
    """A member gave no usable answer. `status` is the HTTP status if it gave one at all."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(Reason.UNHEALTHY, message)
        self.status = status


class Dropped(EtcdError):
    """The connection was accepted, then closed with no HTTP answer."""


@dataclass(frozen=True)
class Identity:
    cluster: str
    member: str


@dataclass(frozen=True)
class ListedMember:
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


class EtcdClient:
    """Calls one member until a deadline. Every response must come from the member that gave the first."""

    def __init__(
        self, url: str, tls: ssl.SSLContext | None, deadline: float, *, check_hostname: bool = True
    ) -> None:
        self._pool = Pool(url, tls if url.startswith("https:") else None, check_hostname=check_hostname)
        self._deadline = deadline
        self._identity: Identity | None = None

    def close(self) -> None:
        self._pool.close_idle()

    def status(self) -> Status:
        reply = self._call("maintenance/status", {})
        return Status(_identity_in(reply), bool(reply.get("isLearner")), alarms_in(reply.get("errors") or []))

    def members(self) -> tuple[ListedMember, ...]:
        """The membership as this member last heard it, which is out of date if it is cut off."""
        reply = self._call("cluster/member/list", {})
        try:
            listed = [
                ListedMember(
                    _hex(one["ID"]),
                    one.get("name", ""),
                    bool(one.get("isLearner")),
                    tuple(one.get("clientURLs", ())),
                )
                for one in reply["members"]
            ]
        except (KeyError, TypeError, ValueError):
            raise EtcdError("its member list is not one that etcd writes") from None
        return tuple(sorted(listed, key=lambda one: (one.name, one.id)))

    def read(self, *, learner: bool) -> None:
        """Reads a key. A voter needs a quorum to answer; a learner answers from its own copy."""
        for attempt in range(1, READ_ATTEMPTS + 1):
            try:
                self._call("kv/range", {"key": _HEALTH_KEY, "serializable": learner})
                return
            except EtcdError as error:
                # An election fails the reads in flight on members that are perfectly well.
                if error.status != HTTPStatus.SERVICE_UNAVAILABLE or attempt == READ_ATTEMPTS:
                    raise

    def minor_versions(self) -> tuple[int, int]:
        """The member's and the cluster's, such as 5 for 3.5.16. The cluster's is 0 until it is decided."""
        try:
            response = self._pool.request(
                Request("GET", "/version", [], None, MAX_REPLY_BYTES), time_left(self._deadline)
            )
        except ApiError as error:
            raise _connection_error(error) from None
        except TooLarge:
            raise EtcdError("what answers there is not etcd") from None
        found = (
            re.search(rb'"etcd%s":"3\.(\d{1,4})' % kind, response.body) for kind in (b"server", b"cluster")
        )
        own, cluster = (int(match[1]) if match else 0 for match in found)
        return own, cluster

    def _call(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        headers = [("Content-Type", "application/json")]
        request = Request("POST", f"/v3/{path}", headers, json.dumps(body).encode(), MAX_REPLY_BYTES)
        try:
            response = self._pool.request(request, time_left(self._deadline))
            if response.status != HTTPStatus.OK:
                raise EtcdError(self._describe_error(response.status, response.body), response.status)
            reply = json.loads(response.body)
            identity = _identity_in(reply)
        except ApiError as error:
            raise _connection_error(error) from None
        except (TooLarge, KeyError, TypeError, ValueError, RecursionError):
            raise EtcdError("what answers there is not etcd") from None
        if self._identity not in (None, identity):
            raise EtcdError("several members answer at that address; give each member's own")
        self._identity = identity
        return reply

    def _describe_error(self, status: int, body: bytes) -> str:
        if status == HTTPStatus.NOT_FOUND:
            return _GATEWAY_OFF
        text = body.decode(errors="replace")
        with suppress(KeyError, TypeError, ValueError, RecursionError):  # Some errors are plain text.
            text = str(json.loads(text)["message"])
        from_gateway = status == HTTPStatus.SERVICE_UNAVAILABLE and not text.startswith("etcdserver:")
        if from_gateway and self._certificate_lacks_client_auth():
            return _SERVER_AUTH_ONLY
        if "user name is empty" in text or text.startswith("CommonName of client"):
            return f"HTTP {status}: {_LOGIN_WANTED}"
        return f"HTTP {status}: {' '.join(text.split())[:200]}"

    def _certificate_lacks_client_auth(self) -> bool:
        with suppress(ApiError), closing(self._pool.open_socket(time_left(self._deadline))) as sock:
            certificate = isinstance(sock, ssl.SSLSocket) and sock.getpeercert(binary_form=True)
            if certificate:
                return _SERVER_AUTH in certificate and _CLIENT_AUTH not in certificate
        return False


def time_left(deadline: float) -> float:
    """Never 0, which would make a socket non-blocking."""
    return max(deadline - time.monotonic(), 0.001)


def _identity_in(reply: dict[str, Any]) -> Identity:
    return Identity(_hex(reply["header"]["cluster_id"]), _hex(reply["header"]["member_id"]))


def _hex(decimal: str) -> str:
    return f"{int(decimal):x}"


def alarms_in(errors: list[str]) -> frozenset[tuple[str, str]]:
    """etcd writes "memberID:42 alarm:CORRUPT", with no id if it cannot tell which member is at fault."""
    found = (re.search(r"(?:memberID:\s*(\d{1,20})\s+)?alarm:\s*(\w+)", str(error)) for error in errors)
    return frozenset((_hex(match[1] or "0"), match[2]) for match in found if match)


def _connection_error(failure: ApiError) -> EtcdError:
    cause = failure.cause
    if isinstance(cause, socket.timeout):
        return EtcdError(NO_ANSWER)
    # urllib3 1.26 checks the name in a certificate itself, and has an error class of its own for that.
    if isinstance(cause, ssl.SSLCertVerificationError) or type(cause).__name__ == "CertificateError":
        why = getattr(cause, "verify_message", str(cause)).rstrip(".")
        return EtcdError(f"its certificate is not trusted: {why}; check etcd.ca_cert")
    if isinstance(cause, ssl.SSLError) and "ALERT" in str(cause.reason):
        return EtcdError(f"it refused the TLS session: {cause.reason}; check the client certificate")
    if isinstance(cause, ConnectionRefusedError):
        return EtcdError("connection refused")
    if isinstance(cause, (ssl.SSLError, ConnectionError, HTTPException)):
        return Dropped(_DROPPED)
    return EtcdError(str(cause))
