"""Asks a catalog registry over gRPC. A reply has one field, so it is read without generated stubs."""

from __future__ import annotations

from itertools import islice

from .._engine.parallel import attempt
from .._kube.client import Client
from .._kube.errors import Failure, library_missing
from .._kube.portforward import forward
from .._kube.reasons import Reason
from .model import ADDRESS
from .snapshot import Endpoint, Registry

MAX_PACKAGES = 100_000
MAX_REPLY_BYTES = 4096

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),  # The address is usually a port-forward, which no proxy can reach.
    ("grpc.use_local_subchannel_pool", 1),  # A reused port must not inherit an earlier connection's backoff.
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
)


def query_packages(client: Client, registry: Registry) -> list[str] | Failure | None:
    """The packages that the registry serves, or why it did not say. None if its health rules out asking."""
    health, timeout = registry.health, client.connection.timeout
    reachable = health.endpoint or registry.catalog.source_type == ADDRESS
    if registry.catalog.problem or not (reachable and health.answering):
        return None
    if health.diagnosis and health.diagnosis.reason not in (Reason.DRIFTED, Reason.STALE_CONTENT):
        return None
    if health.endpoint:
        return attempt(packages_of_pod, client, health.endpoint)
    return attempt(list_packages, registry.catalog.address, timeout)


def packages_of_pod(client: Client, endpoint: Endpoint) -> list[str]:
    with forward(client, *endpoint, client.connection.timeout) as port:
        return list_packages(f"127.0.0.1:{port}", client.connection.timeout)


def list_packages(address: str, timeout: float) -> list[str]:
    """The sorted package names at `address` (host:port). Raises `Failure`: NotServing or LibraryMissing."""
    try:
        import grpc
    except ImportError:
        raise library_missing("Asking a registry for its packages", "grpcio") from None
    try:
        # Naming the resolver keeps a host called "unix" from being taken for a scheme.
        with grpc.insecure_channel(f"dns:///{address}", _OPTIONS) as channel:
            replies = channel.unary_stream("/api.Registry/ListPackages")(b"", timeout=timeout)
            names = [
                read_field(reply, 1).decode(errors="replace") for reply in islice(replies, MAX_PACKAGES + 1)
            ]
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise Failure(Reason.NOT_SERVING, f"The registry gave no full answer in {timeout:g} s.") from None
        cause = f"{error.code().name}: {(error.details() or '').rstrip('.')}"
        raise Failure(Reason.NOT_SERVING, f"The call to the registry failed ({cause}).") from None
    if len(names) > MAX_PACKAGES:
        raise Failure(
            Reason.NOT_SERVING, f"The registry lists more than the limit of {MAX_PACKAGES:,} packages."
        )
    return sorted(names)


def read_field(message: bytes, number: int) -> bytes:
    """A protobuf message's text field; empty if it has none. As in protobuf, the last occurrence counts."""
    found, position = b"", 0
    while position < len(message):
        key, position = _varint(message, position)
        wire_type = key & 7
        if wire_type == _VARINT:
            position = _varint(message, position)[1]
            continue
        size, start = (
            _varint(message, position) if wire_type == _BYTES else (_FIXED_SIZES.get(wire_type), position)
        )
        if size is None or start + size > len(message):
            raise _malformed()
        position = start + size
        if (key >> 3, wire_type) == (number, _BYTES):
            found = message[start:position]
    return found


def _varint(message: bytes, start: int) -> tuple[int, int]:
    """The number at `start`, and the position after it."""
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise _malformed()


def _malformed() -> Failure:
    return Failure(
        Reason.NOT_SERVING, "The server's reply is not a protobuf message; is it a catalog registry?"
    )
