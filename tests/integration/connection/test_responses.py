"""Responses that are compressed, cut short or slow."""

import gzip
import json
import time

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import ApiError
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import CONFIG_MAP

from integration.connection.clients import connect
from integration.connection.helpers import kubeconfig, refused
from integration.connection.servers import firewall, scripted
from testbed.manifests import configmap

pytestmark = pytest.mark.connection
PAGE = gzip.compress(
    json.dumps({"items": [{"metadata": {"name": str(number)}} for number in range(5000)]}).encode()
)


def test_a_long_list_comes_compressed_and_whole(cluster, api, namespace):
    home, data = namespace(), {"key": "x" * 300_000}
    api.add_all([configmap(home, f"large-{number}", data) for number in range(3)])
    with firewall(cluster) as wall, connect(kubeconfig(cluster, server=wall.url)) as client:
        listed = client.list(CONFIG_MAP, home, fields="metadata.name!=kube-root-ca.crt")
    assert [item["data"] for item in listed] == [data] * 3
    assert wall.bytes < 100_000


@pytest.mark.parametrize(
    ("length", "reason"), [(len(PAGE), "Unreachable"), (len(PAGE) // 2, "UnexpectedAnswer")]
)
def test_half_of_a_compressed_list_is_an_error_whatever_length_was_announced(cluster, length, reason):
    def cut(handler):
        handler.close_connection = True
        handler.answer(200, PAGE[: len(PAGE) // 2], **{"Content-Length": length, "Content-Encoding": "gzip"})

    with (
        scripted(cut) as server,
        connect(kubeconfig(cluster, server=server.url)) as client,
        pytest.raises(ApiError) as raised,
    ):
        client.list(CONFIG_MAP)
    assert raised.value.reason == reason


@pytest.mark.one_way
@pytest.mark.parametrize(
    "start",
    [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n"],
    ids=["header", "body"],
)
def test_a_response_that_comes_a_byte_at_a_time_meets_the_deadline(sync, start):
    def drip(handler):
        handler.close_connection = True
        handler.wfile.write(start)
        for _byte in range(50):
            time.sleep(0.1)
            handler.wfile.write(b" ")

    with scripted(drip) as server:
        assert (
            refused(sync(host=server.url, request_timeout=0.5), "Unreachable")
            == f"{server.url} gave no answer in 0.5 s."
        )


def test_a_large_response_that_keeps_coming_may_take_longer_than_the_timeout(cluster):
    def steady(handler):
        handler.answer(200, b'{"items": []}', **{"Content-Length": 13 + 15 * 100_000})
        for _part in range(15):
            handler.wfile.write(b" " * 100_000)
            time.sleep(0.2)

    with (
        scripted(steady) as server,
        connect(kubeconfig(cluster, server=server.url), request_timeout=2) as client,
    ):
        assert client.list(CONFIG_MAP) == []
