import random
import socket
import sys

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._catalog import query
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure

from testbed.node import stand_in_catalog


@pytest.fixture
def registry():
    servers = []

    def start(packages):
        server, port = stand_in_catalog.start_server("127.0.0.1:0", packages, stand_in_catalog.SERVING)
        servers.append(server)
        return f"127.0.0.1:{port}"

    yield start
    for server in servers:
        server.stop(0)


def failure_of(call, *arguments):
    with pytest.raises(Failure) as caught:
        call(*arguments)
    return f"{caught.value.reason}: {caught.value.message}"


@pytest.mark.parametrize("packages", [[], ["", "a", "x" * 200, "é"]])
def test_packages_are_listed(registry, packages):
    assert query.list_packages(registry(packages), 60) == packages


def test_a_closed_port_and_a_silent_one_are_told_apart():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        assert "NotServing: The call to the registry failed (UNAVAILABLE" in failure_of(
            query.list_packages, address, 60
        )
        listener.listen()
        assert (
            failure_of(query.list_packages, address, 0.2)
            == "NotServing: The registry gave no full answer in 0.2 s."
        )


def test_replies_past_the_limits_are_refused(registry, monkeypatch):
    assert "RESOURCE_EXHAUSTED" in failure_of(
        query.list_packages, registry(["x" * query.MAX_REPLY_BYTES]), 60
    )
    monkeypatch.setattr(query, "MAX_PACKAGES", 2)
    assert "limit of 2 packages" in failure_of(query.list_packages, registry("abc"), 60)


def test_a_missing_grpcio_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    failure = failure_of(query.list_packages, "127.0.0.1:1", 1)
    assert failure.startswith("LibraryMissing: ") and "needs the Python package grpcio" in failure


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


@pytest.mark.parametrize("rest", [b"", b"\x12\x03new"], ids=["alone", "before another field"])
def test_a_name_of_any_length_is_read(rest):
    for length in range(query.MAX_REPLY_BYTES):
        assert query.read_field(b"\x0a" + varint(length) + b"x" * length + rest, 1) == b"x" * length


def test_a_field_is_found_among_any_others():
    rng = random.Random(1)
    for _ in range(1000):
        message, last = b"", b""
        for _ in range(rng.randrange(6)):
            number, wire_type = rng.choice([1, 2, 300]), rng.choice([0, 1, 2, 5])
            if wire_type == 0:
                value = rng.getrandbits(rng.randrange(1, 65))
                encoded = varint(value)
            else:
                value = rng.randbytes({1: 8, 5: 4, 2: rng.randrange(300)}[wire_type])
                encoded = varint(len(value)) + value if wire_type == 2 else value
            message += varint(number << 3 | wire_type) + encoded
            if (number, wire_type) == (1, 2):
                last = value
        assert query.read_field(message, 1) == last


@pytest.mark.parametrize("reply", [b"\x0a", b"\x0a\x80", b"\x0a\x02x", b"<html>"])
def test_a_reply_that_is_cut_short_or_not_protobuf_is_refused(reply):
    assert "is it a catalog registry?" in failure_of(query.read_field, reply, 1)


def test_random_bytes_give_a_value_or_a_clear_failure():
    rng = random.Random(2)
    outcomes = set()
    for _ in range(5000):
        try:
            outcomes.add(type(query.read_field(rng.randbytes(rng.randrange(24)), 1)))
        except Failure as failure:
            outcomes.add(failure.reason)
    assert outcomes == {bytes, "NotServing"}
