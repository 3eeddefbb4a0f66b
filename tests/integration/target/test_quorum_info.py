import contextlib
import http.server
import json
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.target.helpers import cluster_object, endpoints_configmap
from testbed.etcd_cluster import CLIENT_PORT, EtcdCluster, RelayedEtcdCluster
from testbed.manifests import rule
from testbed.processes import Server, wait_for


@pytest.fixture
def ask(module, etcd):
    """With no kubeconfig at all."""
    return lambda **options: module(
        "etcd_quorum_info", {"etcd": {**etcd.options, "timeout": 60, **options}}, connect=False
    )


def counts(result):
    return [result[key] for key in ("safe", "reason", "voters", "healthy_voters", "quorum")]


@pytest.mark.core
@pytest.mark.main_job
def test_three_healthy_voters_are_safe_and_no_cluster_is_needed(ask, etcd):
    result = ask()

    listed = etcd.call(etcd.members[0], "cluster/member/list", {})["members"]
    assert counts(result) == [True, "FaultTolerant", 3, 3, 2]
    assert (result["changed"], result["failed"], result["checked"]) == (False, False, True)
    assert {m["name"]: (int(m["id"], 16), [m["endpoint"]]) for m in result["members"]} == {
        member["name"]: (int(member["ID"]), member["clientURLs"]) for member in listed
    }


@pytest.mark.one_way
def test_one_endpoint_leads_to_all_members_and_repeating_it_proves_nothing(ask, etcd):
    first = etcd.members[0]
    assert counts(ask(endpoints=[first.address])) == [True, "FaultTolerant", 3, 3, 2]

    with etcd.stopped(1):
        assert counts(ask(endpoints=[first.url, f"{first.url}/", first.address])) == [
            False,
            "NotFaultTolerant",
            3,
            2,
            2,
        ]


@pytest.mark.one_way
def test_a_voter_that_has_not_started_counts_against_us(ask, etcd):
    with etcd.extra_member("late", learner=False, started=False):
        result = ask()

    assert counts(result) == [False, "NotFaultTolerant", 4, 3, 3]
    assert "it has not started" in result["message"]


@pytest.mark.one_way
def test_silent_members_are_all_waited_for_at_once(ask):
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(5)]
        urls = [f"https://127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
        asking = pool.submit(ask, endpoints=urls, timeout=600)
        # Asked in turn, the second member would not be called before the first had had its ten minutes.
        calls = []
        for listener in listeners:
            listener.settimeout(60)
            calls.append(listener.accept()[0])
        for call in calls:
            call.close()

        assert counts(asking.result()) == [False, "Unreachable", 0, 0, 0]


@pytest.mark.one_way
def test_endpoints_of_two_clusters_and_a_single_member_are_never_safe(ask, etcd):
    with EtcdCluster(["other"], ca=etcd.ca) as other:
        mixed = ask(endpoints=[etcd.members[0].url, other.members[0].url])
        alone = ask(endpoints=[other.members[0].url])

    assert (mixed["safe"], mixed["reason"]) == (False, "MixedClusters")
    assert counts(alone) == [False, "NotFaultTolerant", 1, 1, 1]


@pytest.mark.one_way
def test_a_client_port_that_speaks_only_grpc_is_got_round(ask, etcd):
    address = etcd.spare_address()
    serving = etcd.ca.issue("grpc-only", hosts=[address])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(serving.cert, serving.key)

    def drop_one_request(listener):
        with tls.wrap_socket(listener.accept()[0], server_side=True) as connection:
            connection.recv(4096)

    # etcd 3.4 cannot split its ports. It takes the HTTP port, and the client port drops requests as 3.6 does.
    split = EtcdCluster(["split"], ca=etcd.ca, addresses=[address], port=2381)
    with split, socket.create_server((address, CLIENT_PORT)) as listener:
        threading.Thread(target=drop_one_request, args=(listener,), daemon=True).start()
        found = ask(endpoints=[address])
        told = ask(endpoints=[address], http_port=2381)

    assert found["members"][0]["endpoint"] == f"https://{address}:{CLIENT_PORT}"
    assert found["healthy_voters"] == told["healthy_voters"] == 1


@pytest.mark.one_way
def test_on_openshift_it_finds_everything_and_grants_no_exception(module, openshift, etcd):
    openshift.add_etcd_credentials(etcd)
    openshift.add(
        endpoints_configmap("openshift-etcd", etcd),
        cluster_object("Infrastructure", controlPlaneTopology="SingleReplica"),
    )

    assert module("etcd_quorum_info", {})["safe"]
    with etcd.stopped(0):
        result = module("etcd_quorum_info", {})

    assert (result["safe"], result["failed"]) == (False, False)
    assert "PRIVATE KEY" not in str(result)


@pytest.mark.one_way
def test_on_kubeadm_the_control_plane_nodes_lead_to_etcd(module, openshift, etcd):
    for member in etcd.members:
        metadata = {"name": member.name, "labels": {"node-role.kubernetes.io/control-plane": ""}}
        status = {"addresses": [{"type": "InternalIP", "address": member.address}]}
        openshift.add({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})

    assert counts(module("etcd_quorum_info", {"etcd": etcd.credentials})) == [True, "FaultTolerant", 3, 3, 2]


@pytest.mark.one_way
def test_without_the_right_to_etcds_certificate_it_is_not_checked(cluster, module, openshift, etcd):
    openshift.add_etcd_credentials(etcd)
    openshift.add(endpoints_configmap("openshift-etcd", etcd))
    auditor = cluster.user(cluster_rules=[rule("get list", "configmaps")])

    result = module("etcd_quorum_info", {"kubeconfig": auditor.kubeconfig})

    assert [result[key] for key in ("failed", "safe", "checked", "reason")] == [
        False,
        False,
        False,
        "Forbidden",
    ]


def test_a_missing_certificate_is_named(ask):
    missing_file, no_client = ask(ca_cert="/no/such/file"), ask(client_cert=None, client_key=None)

    assert (missing_file["failed"], missing_file["safe"]) == (True, False) and "etcd.ca_cert" in missing_file[
        "msg"
    ]
    assert (no_client["safe"], no_client["reason"]) == (
        False,
        "NoCredentials",
    ) and "etcd.client_cert" in no_client["message"]


@pytest.mark.one_way
def test_alarms_and_voters_that_are_down_are_listed(ask, etcd):
    sound = ask()
    with etcd.alarm("NOSPACE", 0):
        full = ask()
        with etcd.alarm("CORRUPT", 1):
            corrupt = ask()
    with etcd.stopped(2):
        short = ask()

    assert (sound["alarms"], sound["unhealthy_voters"], short["unhealthy_voters"]) == ([], [], ["m2"])
    assert full["safe"] and "NOSPACE on m0" in full["warnings"][0]
    assert counts(corrupt) == [False, "Alarm", 3, 3, 2]
    assert corrupt["alarms"] == [{"member": "m0", "alarm": "NOSPACE"}, {"member": "m1", "alarm": "CORRUPT"}]


@pytest.mark.one_way
def test_a_member_that_lags_is_not_healthy_though_it_answers(ask, etcd):
    key = {"key": "bmV3"}
    with RelayedEtcdCluster(ca=etcd.ca) as relayed:
        urls = relayed.options["endpoints"]
        with relayed.lagging(2):
            wait_for(lambda: relayed.call(relayed.members[0], "kv/put", key), "a write")
            assert "kvs" not in relayed.call(relayed.members[2], "kv/range", {**key, "serializable": True})
            behind = ask(endpoints=urls, timeout=4)
        caught_up = ask(endpoints=urls)

    assert (counts(behind), behind["unhealthy_voters"]) == ([False, "NotFaultTolerant", 3, 2, 2], ["m2"])
    assert caught_up["safe"]


@contextlib.contextmanager
def plain_http_relay(etcd, member, refused):
    """Yields a URL that passes calls on to the member, unless `refused` has its name and the path."""

    class Relay(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            path = self.path.removeprefix("/v3/")
            reply = None if (member.name, path) in refused else etcd.call(member, path, request)
            self.send_response(200 if reply else 500)
            self.end_headers()
            self.wfile.write(json.dumps(reply or {"message": "refused"}).encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.one_way
def test_a_member_whose_alarms_cannot_be_read_is_not_healthy(ask, etcd):
    refused = []
    with contextlib.ExitStack() as stack:
        urls = [stack.enter_context(plain_http_relay(etcd, member, refused)) for member in etcd.members]
        readable = ask(endpoints=urls)
        refused.append(("m1", "maintenance/status"))
        unreadable = ask(endpoints=urls)

    assert readable["safe"]
    assert (unreadable["safe"], unreadable["unhealthy_voters"]) == (False, ["m1"])


@contextlib.contextmanager
def misconfigured(lone, command):
    """Runs an etcd whose gateway cannot answer, so only /health shows that it has started."""
    (member,) = lone.members
    member.server = Server(command, lone.directory / "etcd.log").start()
    try:
        member.server.wait_until(lambda: lone.reports_health(member))
        yield
    finally:
        lone.stop()


@pytest.mark.one_way
def test_a_server_certificate_without_client_auth_is_named(ask, etcd):
    lone = EtcdCluster(["lone"], ca=etcd.ca)
    with misconfigured(lone, lone.command(lone.members[0], lone.members, server_only=True)):
        result = ask(endpoints=[lone.members[0].url])

    assert not result["safe"] and "only serverAuth" in result["message"] and "clientAuth" in result["message"]


@pytest.mark.one_way
def test_the_gateway_that_a_config_file_leaves_off_is_named(ask):
    lone = EtcdCluster(["lone"], version="3.4")
    program, *flags = lone.command(lone.members[0], lone.members)
    given = dict(flag[2:].split("=", 1) for flag in flags if "=" in flag)
    security = {key: given.pop(key) for key in ("cert-file", "key-file", "trusted-ca-file")}
    settings = {
        key: value
        for key, value in given.items()
        if key in ("name", "data-dir", "initial-cluster") or "urls" in key
    }
    (config := lone.directory / "etcd.yaml").write_text(
        json.dumps({**settings, "client-transport-security": security})
    )

    with misconfigured(lone, [program, f"--config-file={config}"]):
        result = ask(**lone.options)

    assert not result["safe"] and "config file: set enable-grpc-gateway: true" in result["message"]


@pytest.mark.one_way
def test_a_login_that_etcd_wants_is_not_taken_for_lost_quorum(ask, etcd):
    with EtcdCluster(["lone"], ca=etcd.ca) as lone:
        steps = {
            "user/add": {"name": "root", "password": "x"},
            "user/grant": {"user": "root", "role": "root"},
            "enable": {},
        }
        for path, request in steps.items():
            assert lone.call(lone.members[0], f"auth/{path}", request)
        result = ask(endpoints=[lone.members[0].url])

    assert result["reason"] == "Unreachable" and "user authentication is on" in result["message"]
