"""A client that outlives a pass meets outages, dropped connections and credentials that expire."""

import json
import os
import socket
import time
from datetime import UTC, datetime, timedelta

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import NAMESPACE, Ref

from integration.connection.clients import connect, errors
from integration.connection.helpers import encoded, kubeconfig
from integration.connection.servers import firewall, gateway, issuer, jwt, scripted
from testbed import faults
from testbed.fault_proxy import FaultProxy
from testbed.processes import wait_for

DEFAULT = Ref(NAMESPACE, "", "default")


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the wall clock of this process forward."""
    real = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: real() + seconds)


def succeeds(client):
    try:
        return client.get(DEFAULT)
    except errors.Failure:
        return None


def test_after_an_outage_requests_fail_fast_and_then_work_again(cluster):
    with FaultProxy(cluster) as proxy, connect(proxy.kubeconfig) as client:
        proxy.inject(faults.refuse(503, retry_after=3600))
        assert not succeeds(client)
        proxy.heal()
        assert (succeeds(client), proxy.log) == (None, [])
        wait_for(lambda: succeeds(client), "the client to recover", timeout=20)


def test_a_request_on_a_silently_dropped_connection_is_sent_again(cluster):
    with (
        firewall(cluster) as wall,
        connect(kubeconfig(cluster, server=wall.url), request_timeout=3) as client,
    ):
        assert succeeds(client)
        wall.forget()
        time.sleep(2.1)
        assert succeeds(client)
    assert len(wall.seen) == 2


def test_a_caller_can_stop_a_write_from_being_retried(cluster):
    def too_late():
        raise errors.Failure("Refused", "No longer safe.")

    with FaultProxy(cluster) as proxy, connect(proxy.kubeconfig) as client:
        proxy.inject(faults.refuse(503))
        with pytest.raises(errors.Failure, match="No longer safe") as raised:
            client.patch(DEFAULT, {}, before_retry=too_late)
    assert (len(proxy.log), raised.value.maybe_applied) == (1, True)


def test_connections_send_keepalive_probes(cluster):
    with connect(cluster.kubeconfig) as client, client.transport.open_socket(60)[0] as sock:
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) <= 30


def test_a_plugin_runs_again_when_its_token_is_about_to_expire(cluster, tmp_path, skip_ahead):
    def issue(token, minutes):
        expiry = (datetime.now(UTC) + timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")
        (tmp_path / "issued").write_text(
            json.dumps({"status": {"token": token, "expirationTimestamp": expiry}})
        )

    user = {"exec": {"command": "cat", "args": [str(tmp_path / "issued")]}}
    with (
        gateway(cluster, bool) as front,
        connect(kubeconfig(cluster, user, server=front.url), os.environ) as client,
    ):
        issue("first", 10)
        client.get(DEFAULT)
        issue("second", 20)
        client.get(DEFAULT)
        skip_ahead(595)
        client.get(DEFAULT)
    assert front.seen == ["Bearer first", "Bearer first", "Bearer second"]


def test_a_token_file_is_read_again_after_a_minute(cluster, tmp_path, skip_ahead):
    (token := tmp_path / "token").write_text("first")
    with (
        gateway(cluster, bool) as front,
        connect(kubeconfig(cluster, {"tokenFile": str(token)}, server=front.url)) as client,
    ):
        client.get(DEFAULT)
        token.write_text("second")
        client.get(DEFAULT)
        skip_ahead(61)
        client.get(DEFAULT)
    assert front.seen == ["Bearer first", "Bearer first", "Bearer second"]


def test_an_oidc_token_is_renewed_each_time_it_expires(cluster, skip_ahead):
    with (
        issuer(cluster.ca.issue("issuer", hosts=["127.0.0.1"]), "refresh", rotates=True) as idp,
        gateway(cluster, bool) as front,
    ):
        config = {
            "idp-issuer-url": idp.url,
            "idp-certificate-authority-data": encoded(cluster.ca_cert),
            "client-id": "kube",
        }
        user = {"auth-provider": {"name": "oidc", "config": {**config, "refresh-token": "refresh"}}}
        with connect(kubeconfig(cluster, user, server=front.url)) as client:
            first = idp.id_token
            client.get(DEFAULT)
            skip_ahead(3600)
            idp.id_token = jwt("later", 3600)
            client.get(DEFAULT)
    assert (front.seen, idp.refresh_token) == (
        [f"Bearer {first}", f"Bearer {idp.id_token}"],
        "refresh-next-next",
    )


def test_warnings_are_taken_once_and_come_again(cluster):
    def warn(handler):
        handler.answer(200, b'{"minor": "34"}', Warning='299 - "going away"')

    with scripted(warn) as server, connect(kubeconfig(cluster, server=server.url)) as client:
        for _pass in range(2):
            client.version(), client.version()
            assert client.take_warnings() == [f"{server.url} warns: going away"]
            assert client.take_warnings() == []
