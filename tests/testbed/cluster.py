"""One control plane: etcd, kube-apiserver and, if wanted, kube-controller-manager."""

import json
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor

import urllib3

from . import audit, users
from .api import Api, ApiError
from .certs import Authority
from .processes import Server, free_port, scratch_dir
from .programs import KUBERNETES, program

ADMIN = "testbed-admin"
PRODUCT = "reconcile-kube"
CONTROLLERS = (
    "clusterrole-aggregation",
    "daemonset",
    "deployment",
    "garbagecollector",
    "namespace",
    "replicaset",
    "serviceaccount",
    "serviceaccount-token",
    "statefulset",
)
# The servers live for minutes, so trade memory for less time in Go's collector.
GO_ENV = {"GOMEMLIMIT": "4GiB", "GOGC": "300"}


class Cluster:
    """Use it in a `with` block, or call start() and stop().

    `kubeconfig` and `token` are for the code under test; `api`, `admin_kubeconfig` and `admin_token` are for
    the test. Both may do anything. Extra flags come last, so they override ours. With no `controllers`, no
    controller manager runs.
    """

    def __init__(
        self,
        *,
        controllers=CONTROLLERS,
        version=KUBERNETES,
        address="127.0.0.1",
        service_range="10.96.0.0/16",
        extra_hosts=(),
        apiserver_flags=(),
        controller_flags=(),
    ):
        self.version = version
        self.directory = scratch_dir("cluster")
        self.address, self.port = address, free_port(address)
        self.url = f"https://{address}:{self.port}"
        self.ca = Authority(self.directory)
        self.ca_cert = self.ca.cert
        self.token, self.admin_token = secrets.token_hex(16), secrets.token_hex(16)
        self.kubeconfig = self.write_kubeconfig(PRODUCT, {"token": self.token})
        self.admin_kubeconfig = self.write_kubeconfig(ADMIN, {"token": self.admin_token})
        self.api = Api(self.url, self.ca_cert, self.admin_token)
        self._recorded_users = {PRODUCT}
        self._audit_log = self.directory / "audit.log"
        self._signing_key = self.ca.issue("service-accounts").key
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._etcd = self._etcd_server()
        self._apiserver = self._api_server(
            [address, "localhost", *extra_hosts], service_range, apiserver_flags
        )
        self._controllers = self._controller_manager(controllers, controller_flags) if controllers else None

    def start(self):
        self._etcd.start()
        self.start_apiserver()
        if self._controllers:
            self._controllers.start()
        return self

    def stop(self):
        for server in filter(None, (self._controllers, self._apiserver, self._etcd)):
            server.stop()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start_apiserver(self):
        self._apiserver.start().wait_until(self._ready)

    def stop_apiserver(self):
        """Kills the API server. It keeps its port and its data for start_apiserver()."""
        self._apiserver.stop()

    def requests(self, user=None):
        """Records the requests of `user` (a name); by default, those made with `token` or by any user()."""
        return audit.recording(self._audit_log, {user} if user else self._recorded_users)

    def user(self, roles=None, cluster_rules=()):
        """A new identity that has only `roles` ({namespace: RBAC rules}) and `cluster_rules`."""
        return self.service_account(*users.add_service_account(self.api, roles or {}, cluster_rules))

    def service_account(self, namespace, name):
        """The identity of an existing service account."""
        token = users.service_account_token(self.api, namespace, name)
        username = f"system:serviceaccount:{namespace}:{name}"
        self._recorded_users.add(username)
        return users.User(username, token, self.write_kubeconfig(f"{namespace}-{name}", {"token": token}))

    def write_kubeconfig(self, name, credentials, server=None):
        """Returns the path of a kubeconfig whose user entry is `credentials`."""
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [
                {
                    "name": "testbed",
                    "cluster": {"server": server or self.url, "certificate-authority": self.ca_cert},
                }
            ],
            "users": [{"name": name, "user": credentials}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": name}}],
        }
        return self._write(f"{name}.kubeconfig", json.dumps(config, indent=2))

    def _write(self, name, text):
        (self.directory / name).write_text(text)
        return str(self.directory / name)

    def _ready(self):
        try:
            return self.api.get("/readyz") and all(
                self.api.find(f"/api/v1/namespaces/{n}") for n in ("default", users.HOME)
            )
        except (ApiError, urllib3.exceptions.HTTPError):
            return False

    def _server(self, name, *flags):
        return Server([program(name, self.version), *flags], self.directory / f"{name}.log", GO_ENV)

    def _etcd_server(self):
        peer = f"http://127.0.0.1:{free_port()}"
        return self._server(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            f"--quota-backend-bytes={8 * 2**30}",
            "--unsafe-no-fsync",
        )

    def _api_server(self, hosts, service_range, flags):
        serving = self.ca.issue("kube-apiserver", hosts=hosts)
        tokens = f"{self.admin_token},{ADMIN},1,system:masters\n{self.token},{PRODUCT},2,system:masters\n"
        return self._server(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--bind-address={self.address}",
            f"--advertise-address={self.address}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={serving.cert}",
            f"--tls-private-key-file={serving.key}",
            f"--client-ca-file={self.ca_cert}",
            f"--token-auth-file={self._write('tokens.csv', tokens)}",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            f"--service-cluster-ip-range={service_range}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._signing_key}",
            f"--service-account-signing-key-file={self._signing_key}",
            f"--audit-policy-file={self._write('audit-policy.json', json.dumps(audit.policy([ADMIN])))}",
            f"--audit-log-path={self._audit_log}",
            "--audit-log-maxsize=100000",
            "--allow-privileged",
            *flags,
        )

    def _controller_manager(self, controllers, flags):
        return self._server(
            "kube-controller-manager",
            f"--kubeconfig={self.admin_kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--service-account-private-key-file={self._signing_key}",
            f"--root-ca-file={self.ca_cert}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            *flags,
        )


def start_all(clusters):
    """Starts clusters side by side, and returns them."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(Cluster.start, clusters))
