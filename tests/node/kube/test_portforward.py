import random
import selectors
import socket
import socketserver
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.query import list_packages
from ansible_collections.reconcile.kube.plugins.module_utils._kube.client import Client
from ansible_collections.reconcile.kube.plugins.module_utils._kube.config import task_connection
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure
from ansible_collections.reconcile.kube.plugins.module_utils._kube.files import Files
from ansible_collections.reconcile.kube.plugins.module_utils._kube.portforward import forward

from integration.connection.servers import http_proxy
from testbed.manifests import rule
from testbed.namespaces import Namespaces
from testbed.processes import wait_for

POD, GRPC, ECHO, GREETER, CLOSED = "server", 50051, 7000, 7001, 7002
SERVERS = f"nc -ll -p {ECHO} -e cat & nc -ll -p {GREETER} -e echo hello & exec opm serve /configs"


@pytest.fixture(scope="module")
def home(cluster):
    name = Namespaces(cluster.api)()
    image, _ = cluster.push_catalog(f"{name}:1", ["a", "b"])
    container = {
        "image": image,
        "command": ["sh", "-c", SERVERS],
        "readinessProbe": {"grpc": {"port": GRPC}, "periodSeconds": 1},
    }
    path = cluster.run_pod(name, POD, container)
    cluster.wait_until_ready(path)
    yield name
    cluster.api.delete(path)


def connect(cluster, **options):
    options = {"kubeconfig": cluster.kubeconfig, "request_timeout": 60, "concurrency": 4, **options}
    return closing(Client(task_connection(options, {}, Files())))


def packages(client, namespace, pod=POD, port=GRPC):
    with forward(client, namespace, pod, port, 60) as local:
        return list_packages(f"127.0.0.1:{local}", 60)


def failure_of(*arguments, **options):
    with pytest.raises(Failure) as caught:
        packages(*arguments, **options)
    return caught.value


def test_threads_share_a_client_and_leave_nothing_behind(cluster, home, capfd):
    before = set(threading.enumerate())
    with connect(cluster) as client:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda _: packages(client, home), range(16))) == [["a", "b"]] * 16
        assert client.version()["major"] == "1"
    wait_for(lambda: set(threading.enumerate()) <= before, "the threads to end")
    assert capfd.readouterr() == ("", "")


def test_one_forward_takes_many_connections_and_closes_them_on_exit(cluster, home):
    with connect(cluster) as client, forward(client, home, POD, GRPC, 60) as port:
        idle = socket.create_connection(("127.0.0.1", port), 60)
        assert [list_packages(f"127.0.0.1:{port}", 60) for _ in range(3)] == [["a", "b"]] * 3
    with idle:
        idle.makefile("rb").read()  # Times out unless the connection ends.
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_megabytes_pass_unchanged_in_both_directions(cluster, home):
    data = random.Random(1).randbytes(3 * 2**20)
    with (
        connect(cluster) as client,
        forward(client, home, POD, ECHO, 60) as port,
        socket.create_connection(("127.0.0.1", port), 60) as local,
    ):
        threading.Thread(target=local.sendall, args=(data,)).start()
        assert local.makefile("rb").read(len(data)) == data


def test_a_server_may_speak_first_and_hang_up(cluster, home):
    with (
        connect(cluster) as client,
        forward(client, home, POD, GREETER, 60) as port,
        socket.create_connection(("127.0.0.1", port), 60) as local,
    ):
        assert local.makefile("rb").read() == b"hello\n"


def test_a_closed_port_is_reported_in_the_kubelets_words(cluster, home):
    with connect(cluster) as client:
        assert (
            "connection refused"
            in failure_of(client, home, port=CLOSED).message.partition("port-forward reported")[2]
        )


def test_a_missing_pod_is_named(cluster, home):
    with connect(cluster) as client:
        failure = failure_of(client, home, pod="absent")
    assert failure.reason == "NotFound"
    assert f"{home}/absent" in failure.message


def test_the_named_right_is_needed_and_is_enough(cluster, home):
    with connect(cluster, impersonate_user="zoë") as client:
        failure = failure_of(client, home)
    assert failure.reason == "Forbidden"
    assert "zoë" in failure.message
    assert f"get and create on pods/portforward in namespace {home}" in failure.message
    with connect(
        cluster, kubeconfig=cluster.user({home: [rule("get create", "pods/portforward")]}).kubeconfig
    ) as client:
        assert packages(client, home) == ["a", "b"]


def test_a_client_certificate_works(cluster, home):
    pair = cluster.ca.issue("holder", groups=["system:masters"])
    with connect(cluster, client_cert=pair.cert, client_key=pair.key) as client:
        assert packages(client, home) == ["a", "b"]


def test_a_proxy_carries_the_forward(cluster, home):
    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(65536)
            with (
                socket.create_connection((cluster.address, cluster.port)) as server,
                selectors.DefaultSelector() as selector,
            ):
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                selector.register(self.request, selectors.EVENT_READ, server)
                selector.register(server, selectors.EVENT_READ, self.request)
                while data := (key := selector.select()[0][0]).fileobj.recv(65536):
                    key.data.sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        # The proxy takes one connection, and the name resolves nowhere, so the forward has no other way.
        options = {
            "host": f"https://api.invalid:{cluster.port}",
            "api_key": cluster.token,
            "validate_certs": False,
        }
        with connect(cluster, proxy=f"http://127.0.0.1:{proxy.server_address[1]}", **options) as client:
            assert packages(client, home) == ["a", "b"]


def test_a_proxy_that_speaks_tls_carries_the_forward(cluster, home):
    with http_proxy(cluster, pair=cluster.ca.issue("proxy", hosts=["localhost"])) as proxy:
        options = {"host": cluster.url, "api_key": cluster.token, "validate_certs": False}
        with connect(cluster, proxy=f"https://localhost:{proxy.server_port}", **options) as client:
            assert packages(client, home) == ["a", "b"]
    assert proxy.seen


def test_a_missing_library_is_named(cluster, home, monkeypatch):
    monkeypatch.setitem(sys.modules, "websocket", None)
    with connect(cluster) as client:
        assert "websocket-client" in failure_of(client, home).message
