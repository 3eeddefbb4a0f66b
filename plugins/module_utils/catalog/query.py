"""Asks a catalog registry over gRPC. The two replies have one field each, so they are read without generated stubs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..kube.errors import Failure

MAX_PACKAGES = 100_000
MAX_REPLY_BYTES = 4096

_HEALTH = {1: "SERVING", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}
_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),  # The address is usually a port-forward, which no proxy can reach.
    ("grpc.use_local_subchannel_pool", 1),  # A reused port must not inherit an earlier connection's backoff.
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
)


def list_packages(address: str, timeout: float) -> list[str]:
    """The sorted names of the packages at `address` (host:port). Raises `Failure`: NotServing or LibraryMissing."""
    names: list[str] = []
    with _channel(address, timeout) as channel:
        for reply in channel.unary_stream("/api.Registry/ListPackages")(b"", timeout=timeout):
            if len(names) == MAX_PACKAGES:
                raise Failure("NotServing", f"The registry lists more than the limit of {MAX_PACKAGES:,} packages.")
            names.append(read_field(reply, 1, b"").decode(errors="replace"))
    return sorted(names)


def health(address: str, timeout: float) -> str:
    """SERVING, NOT_SERVING, SERVICE_UNKNOWN or UNKNOWN, as the registry says. Raises as `list_packages` does."""
    with _channel(address, timeout) as channel:
        reply = channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=timeout)
    return _HEALTH.get(read_field(reply, 1, 0), "UNKNOWN")


@contextmanager
def _channel(address: str, timeout: float) -> Iterator[Any]:
    try:
        import grpc
    except ImportError:
        raise Failure("LibraryMissing", "query needs the Python package grpcio where this task runs.") from None
    # Naming the resolver keeps a host called "unix" from being taken for a scheme.
    with grpc.insecure_channel(f"dns:///{address}", _OPTIONS) as channel:
        try:
            yield channel
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise Failure("NotServing", f"The registry gave no full answer in {timeout:g} s.") from None
            cause = f"{error.code().name}: {(error.details() or '').rstrip('.')}"
            raise Failure("NotServing", f"The call to the registry failed ({cause}).") from None


def read_field(message: bytes, number: int, default: Any) -> Any:
    """A protobuf message's field: an int or bytes, whichever `default` is. As in protobuf, the last occurrence counts."""
    wanted = (number, _BYTES if isinstance(default, bytes) else _VARINT)
    found, position = default, 0
    value: int | bytes
    while position < len(message):
        key, position = _varint(message, position)
        wire_type = key & 7
        if wire_type == _VARINT:
            value, position = _varint(message, position)
        else:
            size, start = _varint(message, position) if wire_type == _BYTES else (_FIXED_SIZES.get(wire_type), position)
            if size is None or start + size > len(message):
                raise _malformed()
            value, position = message[start : start + size], start + size
        if (key >> 3, wire_type) == wanted:
            found = value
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
    return Failure("NotServing", "The server's reply is not a protobuf message; is it a catalog registry?")
