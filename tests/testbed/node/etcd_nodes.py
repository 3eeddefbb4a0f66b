"""Three control-plane nodes as kubeadm leaves them: each has a kubelet that runs etcd as a static pod.

A node has its own network and mount namespaces, so all use the same ports and paths. The API server keeps its
objects in an etcd of its own.
"""

import json
import re
import secrets
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import urllib3
import yaml

from ..certs import Authority
from ..cluster import Cluster
from ..etcd_cluster import Gateway
from ..paths import ROOT
from ..processes import Server, wait_for
from ..programs import etcd_program
from . import images, registry, sandbox, settings, sshd

EXAMPLE = ROOT / "examples/kubeadm"
IMAGES = {"3.4": f"{registry.HOST}/etcd:3.4.16-0", "3.5": f"{registry.HOST}/etcd:3.5.16-0"}
_FOLDER = Path("/var/lib/etcd-nodes")
_ENTER = """
cd {folder}
mkdir -p overlay overlay.work
mount -t overlay -o lowerdir=/etc,upperdir=overlay,workdir=overlay.work private /etc
mkdir -p /etc/kubernetes
mount --bind kubernetes /etc/kubernetes
echo 127.0.0.1 localhost > /etc/hosts
mount --bind log /var/log
mount --no-canonicalize --bind lib /var/lib
mount -t tmpfs private /run
mount --make-rshared /
exec containerd --config={config}
"""


def obstacle():
    if not sandbox.inside():
        return sandbox.obstacle() or "a node needs a sandbox: run `make test-node`"
    return None if sshd.UNPACKED.exists() else "there is no sshd; `make node-packages` unpacks one"


class EtcdNode:
    def __init__(self, cluster, number):
        self.name, self.address = f"cp-{number}", f"10.88.200.{number}"
        self.url = f"https://{self.address}:2379"
        self.folder = _FOLDER / self.name
        self.manifest = self.folder / "kubernetes/manifests/etcd.yaml"
        self.pod_path = f"/api/v1/namespaces/kube-system/pods/etcd-{self.name}"
        self._cluster = cluster
        for inner in ("kubernetes/manifests", "kubernetes/pki/etcd", "lib", "log"):
            (self.folder / inner).mkdir(parents=True)

    def start(self):
        files = self._cluster.directory / self.name
        script = _ENTER.format(folder=self.folder, config=settings.write_containerd(files))
        self._containerd = Server(
            ["unshare", "--net", "--mount", "sh", "-ec", script], files / "containerd.log"
        )
        pid = self._containerd.start().process.pid
        # Until the script has mounted its own /run, the socket there is that of the sandbox's other node.
        self._containerd.wait_until(lambda: Path(f"/proc/{pid}/comm").read_text() == "containerd\n")
        self._containerd.wait_until(Path(f"/proc/{pid}/root{settings.SOCKET}").exists)
        self._enter = ["nsenter", f"--target={pid}", "--net", "--mount"]
        subprocess.run(
            f"ip link add {self.name} type veth peer name eth0 netns {pid} && "
            f"ip link set {self.name} master {sandbox.BRIDGE} up",
            shell=True,
            check=True,
        )
        self.run(f"ip link set lo up; ip address add {self.address}/16 dev eth0; ip link set eth0 up")
        # The registry listens on the sandbox's loopback, which the node cannot reach.
        for image in (f"{registry.HOST}/{settings.PAUSE}", *IMAGES.values()):
            pull = ["ctr", "--namespace=k8s.io", "images", "pull", "--plain-http", image]
            subprocess.run(["nsenter", f"--target={pid}", "--mount", *pull], check=True, capture_output=True)
        config = {
            **settings.KUBELET,
            "address": self.address,
            "staticPodPath": "/etc/kubernetes/manifests",
            "nodeLeaseDurationSeconds": 40,
        }
        (files / "kubelet.json").write_text(json.dumps(config))
        self.kubelet = self._cluster._server(
            "kubelet",
            f"--kubeconfig={self._cluster.admin_kubeconfig}",
            f"--config={files / 'kubelet.json'}",
            f"--hostname-override={self.name}",
            f"--node-ip={self.address}",
        )
        self.kubelet.command[:0], self.kubelet.log = self._enter, files / "kubelet.log"
        self.kubelet.start()

    def stop(self):
        self.kubelet.stop()
        self._containerd.stop()

    def run(self, script):
        subprocess.run([*self._enter, "sh", "-ec", script], check=True)

    def write_manifest(self, text):
        temporary = self.manifest.with_name(".by-hand")
        temporary.write_text(text)
        temporary.rename(self.manifest)

    def pod(self):
        return self._cluster.api.find(self.pod_path)

    def container_id(self):
        return self.pod()["status"]["containerStatuses"][0]["containerID"]


class EtcdNodes(Cluster):
    """The first node is reached through sshd and sudo, and the others through a local connection."""

    def __init__(self, version="3.5"):
        flags = ["--kubelet-preferred-address-types=InternalIP"]
        super().__init__(controllers=(), address=sandbox.ADDRESS, apiserver_flags=flags)
        self.image = IMAGES[version]
        self.nodes = [EtcdNode(self, number) for number in (1, 2, 3)]
        self.registry = registry.Registry(self.directory)
        first = self.nodes[0].folder
        self.sshd = sshd.Sshd(
            _FOLDER / "ssh", {"/etc/kubernetes": first / "kubernetes", "/var/log": first / "log"}
        )
        self.etcd_ca = Authority(self.directory, "etcd-ca")
        self.etcd_client = self.etcd_ca.issue("client")
        self._gateway = Gateway(self.etcd_ca, self.etcd_client, timeout=10, maxsize=4)
        self.call = self._gateway.call

    def start(self):
        self.registry.start()
        self.registry.push(settings.PAUSE, images.pause())
        for version, image in IMAGES.items():
            self.registry.push(image.partition("/")[2], _etcd_image(version))
        super().start()
        self.sshd.start()
        peers = ",".join(f"{node.name}=https://{node.address}:2380" for node in self.nodes)
        for node in self.nodes:
            self._give_certificates(node)
            text = (EXAMPLE / "etcd.yaml").read_text().replace("state=existing", "state=new")
            text = re.sub(r"--initial-cluster=.*", f"--initial-cluster={peers}", text)
            for name, value in {"IMAGE": self.image, "NODE_NAME": node.name, "NODE_IP": node.address}.items():
                text = text.replace(f"${{{name}}}", value)
            node.write_manifest(yaml.safe_dump(yaml.safe_load(text)))
            node.start()
        self.wait_until_healthy()
        for node in self.nodes:
            label = {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}
            self.api.patch(f"/api/v1/nodes/{node.name}", label)
        return self

    def stop(self):
        """Containers outlive this, and end with the sandbox."""
        for part in (*self.nodes, self.sshd, self.registry):
            part.stop()
        super().stop()

    @contextmanager
    def quick_restarts(self):
        """After a static pod has ended, the kubelet idles for 10 to 15 s before it starts the new one.

        Any change to the mirror pod wakes it, so this keeps annotating that of a stopped member.
        """
        done = threading.Event()

        def wake_kubelets():
            while not done.wait(0.5):
                for node in self.nodes:
                    with suppress(Exception):  # The pod or the API server may be away.
                        if not self.is_running(node):
                            self.api.patch(
                                node.pod_path, {"metadata": {"annotations": {"at": str(time.time())}}}
                            )

        threading.Thread(target=wake_kubelets, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def copy_example(self, folder):
        """Copies examples/kubeadm, and gives it the certificates, addresses and image of these nodes."""
        shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
        (folder / "pki").mkdir()
        shutil.copy(self.etcd_ca.cert, folder / "pki/ca.crt")
        shutil.copy(self.etcd_client.cert, folder / "pki/healthcheck-client.crt")
        shutil.copy(self.etcd_client.key, folder / "pki/healthcheck-client.key")
        variables = folder / "cluster.yml"
        variables.write_text(re.sub(r"registry\.k8s\.io/etcd:\S+", self.image, variables.read_text()))
        inventory = yaml.safe_load((folder / "inventory.yml").read_text())
        for node in self.nodes:
            local = {
                "ansible_connection": "local",
                "ansible_become": False,
                "ansible_python_interpreter": "/usr/bin/python3",
                "static_pod_rollout_dest": str(node.manifest),
            }
            reached = self.sshd.host_variables if node is self.nodes[0] else local
            inventory["etcd"]["hosts"][node.name].update(
                reached, node_ip=node.address, ansible_pipelining=True
            )
        (folder / "inventory.yml").write_text(yaml.safe_dump(inventory))

    def versions(self, node):
        return self._gateway.request("GET", f"{node.url}/version").json()

    def is_running(self, node):
        """Whether the member's port accepts connections. A slow answer is no sign that it has stopped."""
        try:
            return bool(self.versions(node))
        except urllib3.exceptions.HTTPError as error:
            return isinstance(error, urllib3.exceptions.ReadTimeoutError)

    def wait_until_healthy(self):
        def healthy(node):
            statuses = (node.pod() or {}).get("status", {}).get("containerStatuses", [])
            return statuses and statuses[0]["ready"] and self.call(node, "kv/range", {"key": "AA=="})

        for node in self.nodes:
            node.kubelet.wait_until(lambda node=node: healthy(node))

    def _give_certificates(self, node):
        pki = node.folder / "kubernetes/pki/etcd"
        pair = self.etcd_ca.issue(node.name, hosts=[node.address, "127.0.0.1"])
        shutil.copy(self.etcd_ca.cert, pki / "ca.crt")
        for use in ("server", "peer"):
            shutil.copy(pair.cert, pki / f"{use}.crt")
            shutil.copy(pair.key, pki / f"{use}.key")


def _etcd_image(version):
    program = etcd_program(version)
    libraries = re.findall(
        r"(/\S+) \(0x", subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    )
    return images.busybox().plus({"/bin/etcd": program, **{path: Path(path) for path in libraries}})


class EtcdTraffic:
    """For the length of a `with` block, writes to etcd and notes which members have stopped."""

    def __init__(self, cluster):
        self._cluster, self._done = cluster, threading.Event()
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._write, self._watch)]
        self.acknowledged = []
        self.stopped_together = set()  # Each set of members that were seen stopped at one time.

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def lost_writes(self):
        everything = {"key": "AA==", "range_end": "AA==", "keys_only": True}
        lost = set()
        for node in self._cluster.nodes:
            stored = wait_for(lambda node=node: self._cluster.call(node, "kv/range", everything), node.name)
            lost |= set(self.acknowledged) - {entry["key"] for entry in stored["kvs"]}
        return lost

    def _write(self):
        while not self._done.wait(0.05):
            key = secrets.token_hex(8)  # Sixteen hexadecimal digits are valid base64.
            if self._cluster.call(secrets.choice(self._cluster.nodes), "kv/put", {"key": key}):
                self.acknowledged.append(key)

    def _watch(self):
        while not self._done.wait(0.1):
            stopped = [node for node in self._cluster.nodes if not self._cluster.is_running(node)]
            # Asked again, because the first may have come back before the last was asked.
            stopped = [node for node in stopped if not self._cluster.is_running(node)]
            self.stopped_together.add(frozenset(node.name for node in stopped))
