"""A control plane plus a scheduler, containerd, a kubelet and kube-proxy."""

import base64
import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import manifests
from ..cluster import CONTROLLERS, Cluster
from ..processes import Server, wait_for
from . import images, registry, sandbox, settings

NODE = "testbed-node"
BUSYBOX = f"{registry.HOST}/busybox:latest"

_NODE_CONTROLLERS = ("endpointslice", "nodelifecycle", "root-ca-cert-publisher", "taint-eviction-controller")
_SERVICES = "10.96.0.1"


class NodeCluster(Cluster):
    """A Cluster that runs pods. A sandbox holds one."""

    def __init__(self):
        if not sandbox.inside():
            raise RuntimeError("A node starts only in a sandbox: call sandbox.reenter() first")
        super().__init__(
            controllers=(*CONTROLLERS, *_NODE_CONTROLLERS),
            address=sandbox.ADDRESS,
            service_range=sandbox.SERVICE_RANGE,
            extra_hosts=[_SERVICES],
            apiserver_flags=[
                "--endpoint-reconciler-type=lease",
                "--kubelet-preferred-address-types=InternalIP",
            ],
            controller_flags=["--node-monitor-period=1s", "--node-monitor-grace-period=20s"],
        )
        self.registry = registry.Registry(self.directory)
        containerd = ["containerd", f"--config={settings.write_containerd(self.directory)}"]
        self._containerd = Server(containerd, self.directory / "containerd.log")
        identity = f"--kubeconfig={self.admin_kubeconfig}"
        self._scheduler = self._server("kube-scheduler", identity, "--leader-elect=false", "--secure-port=0")
        self._proxy = self._server(
            "kube-proxy", identity, f"--hostname-override={NODE}", *settings.PROXY_FLAGS
        )
        config = self._write("kubelet.json", json.dumps(settings.KUBELET))
        self._kubelet = self._server(
            "kubelet",
            identity,
            f"--config={config}",
            f"--hostname-override={NODE}",
            f"--node-ip={sandbox.ADDRESS}",
        )

    def start(self):
        with ThreadPoolExecutor() as pool:
            runtime = pool.submit(self._start_runtime)
            super().start()
            runtime.result()
        self._scheduler.start()
        self._kubelet.start().wait_until(lambda: self.api.find(f"/api/v1/nodes/{NODE}"))
        self._proxy.start().wait_until(lambda: _SERVICES in _output("nft", "list", "ruleset"))
        self._kubelet.wait_until(self._schedulable)
        return self

    def stop(self):
        """Containers outlive this, and end with the sandbox."""
        for server in (self._kubelet, self._proxy, self._scheduler, self._containerd, self.registry):
            server.stop()
        super().stop()

    def push_catalog(self, name, packages=("widget",), behaviour="serve", delay=0):
        """Makes or moves the tag `name` (repository:tag).

        Returns the image's name on the node, and its digest.
        """
        return f"{registry.HOST}/{name}", self.registry.push(name, images.catalog(packages, behaviour, delay))

    def add_pull_secret(self, namespace, name):
        """Creates a Secret that opens registry.PRIVATE_HOST."""
        login = base64.b64encode(f"{registry.USERNAME}:{registry.PASSWORD}".encode()).decode()
        config = json.dumps({"auths": {registry.PRIVATE_HOST: {"auth": login}}})
        self.api.add(
            {
                **manifests.secret(namespace, name, {".dockerconfigjson": config}),
                "type": "kubernetes.io/dockerconfigjson",
            }
        )

    def limit_memory(self, namespace, limit="128Mi"):
        """Gives every new container in the namespace a memory limit."""
        spec = {
            "limits": [
                {"type": "Container", "default": {"memory": limit}, "defaultRequest": {"memory": "16Mi"}}
            ]
        }
        self.api.create(
            f"/api/v1/namespaces/{namespace}/limitranges", {"metadata": {"name": "memory"}, "spec": spec}
        )

    def run_pod(self, namespace, name, container, labels=None, **spec):
        """Creates a pod of one container, and returns its path."""
        pods = f"/api/v1/namespaces/{namespace}/pods"
        wait_for(
            lambda: self.api.find(f"/api/v1/namespaces/{namespace}/serviceaccounts/default"),
            "the service account",
        )
        spec = {"containers": [{"name": "main", **container}], "terminationGracePeriodSeconds": 1, **spec}
        self.api.create(pods, {"metadata": {"name": name, "labels": labels}, "spec": spec})
        return f"{pods}/{name}"

    def wait_until_ready(self, pod_path):
        try:
            wait_for(lambda: _is_ready(self.api.get(pod_path)), f"{pod_path} to be ready", interval=0.1)
        except TimeoutError as error:
            error.add_note(json.dumps(self.api.get(pod_path)["status"], indent=1))
            raise

    def service_address(self, namespace, name):
        """host:port of a Service's first port.

        From now on NAME.NAMESPACE.svc resolves to it too, outside pods.
        """
        spec = self.api.get(f"/api/v1/namespaces/{namespace}/services/{name}")["spec"]
        hosts, host = Path("/etc/hosts"), f" {name}.{namespace}.svc"
        others = [line for line in hosts.read_text().splitlines() if not line.endswith(host)]
        hosts.write_text("\n".join([*others, spec["clusterIP"] + host, ""]))
        return f"{spec['clusterIP']}:{spec['ports'][0]['port']}"

    @contextlib.contextmanager
    def node_lost(self):
        """Kills the kubelet, and enters once the cluster has noticed, which takes 20 s.

        Containers keep running.
        """
        self._kubelet.stop()
        try:
            wait_for(lambda: not self._schedulable(), "the node to be lost", interval=0.2)
            yield
        finally:
            self._kubelet.start().wait_until(self._schedulable)

    def _schedulable(self):
        node = self.api.get(f"/api/v1/nodes/{NODE}")
        return _is_ready(node) and not node["spec"].get("taints")

    def _start_runtime(self):
        self._containerd.start()
        self.registry.start()
        defaults = {
            settings.PAUSE: images.pause(),
            "busybox:latest": images.busybox(),
            # Release 0.1.0, which the upgrade tests run, pulls the tag latest.
            **dict.fromkeys((f"operator-framework/opm:{tag}" for tag in ("latest", "v1.73.0")), images.opm()),
            **dict.fromkeys(
                (f"operator-framework/olm:{tag}" for tag in ("latest", "v0.46.0")), images.stand_in()
            ),
            **dict.fromkeys(
                (f"operator-framework/configmap-operator-registry:{tag}" for tag in ("latest", "v1.73.0")),
                images.configmap_server(),
            ),
        }
        for name, image in defaults.items():
            self.registry.push(name, image)
        self._containerd.wait_until(Path(settings.SOCKET).exists)
        # Unpacking the large layers now keeps that time out of the first pod's start.
        _output("ctr", "--namespace=k8s.io", "images", "pull", "--plain-http", f"{registry.HOST}/{name}")


def _output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _is_ready(thing):
    return any(
        each["type"] == "Ready" and each["status"] == "True" for each in thing["status"].get("conditions", [])
    )
