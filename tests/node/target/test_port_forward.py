"""The way to etcd through the API server, with real members in pods. Their advertised URLs lead nowhere."""

import os
import shlex
import signal
from pathlib import Path

import pytest

from integration.target.helpers import Target, outcomes
from testbed import manifests
from testbed.certs import Authority
from testbed.node import images, registry
from testbed.processes import free_port, scratch_dir, wait_for
from testbed.programs import program

pytestmark = pytest.mark.one_way
NAMES = ("m0", "m1", "m2")


@pytest.fixture(scope="module")
def ca():
    return Authority(scratch_dir("etcd-ca"))


@pytest.fixture(scope="module")
def image(cluster, ca):
    serving = ca.issue("etcd", hosts=["member.invalid"])
    files = {
        "/bin/etcd": program("etcd"),
        "/ca.crt": ca.cert,
        "/tls.crt": serving.cert,
        "/tls.key": serving.key,
    }
    cluster.registry.push(
        "etcd:test", images.busybox().plus({inside: Path(path) for inside, path in files.items()})
    )
    return f"{registry.HOST}/etcd:test"


def etcd_commands():
    """One node holds all three members, so each has ports of its own."""
    peers = {name: f"http://127.0.0.1:{free_port()}" for name in NAMES}
    return {
        name: [
            "etcd",
            f"--name={name}",
            "--data-dir=/work/data",
            f"--listen-client-urls=https://127.0.0.1:{free_port()}",
            f"--advertise-client-urls=https://{name}.invalid:2379",
            f"--listen-peer-urls={peers[name]}",
            f"--initial-advertise-peer-urls={peers[name]}",
            f"--initial-cluster={','.join(f'{peer}={url}' for peer, url in peers.items())}",
            *(
                "--client-cert-auth",
                "--trusted-ca-file=/ca.crt",
                "--cert-file=/tls.crt",
                "--key-file=/tls.key",
            ),
            "--unsafe-no-fsync",
        ]
        for name in NAMES
    }


@pytest.fixture
def run_pod(cluster, api):
    paths = []

    def run(*arguments, **spec):
        paths.append(cluster.run_pod(*arguments, hostNetwork=True, **spec))
        return paths[-1]

    yield run
    api.delete_all([path for path in paths if api.find(path)])


def test_the_kubeadm_layout(cluster, api, module, namespace, run_pod, image, ca):
    for name, command in etcd_commands().items():
        run_pod("kube-system", f"etcd-{name}", {"image": image, "command": command}, {"component": "etcd"})
    client = ca.issue("healthcheck-client")
    etcd = {
        "pods": {"namespace": "kube-system"},
        "ca_cert": ca.cert,
        "client_cert": client.cert,
        "client_key": client.key,
    }

    def ask(user=cluster, **options):
        return module(
            "etcd_quorum_info", {"etcd": {**etcd, "timeout": 60, **options}, "kubeconfig": user.kubeconfig}
        )

    wait_for(lambda: ask()["safe"], "etcd to be healthy", interval=0.5)
    reader = cluster.user({"kube-system": [manifests.rule("list", "pods")]})
    guard = cluster.user(
        {"kube-system": [manifests.rule("get create", "pods/portforward"), manifests.rule("list", "pods")]}
    )
    assert [member["endpoint"] for member in ask(guard)["members"]] == [
        f"pod kube-system/etcd-{name}" for name in NAMES
    ]
    assert [ask(reader)[key] for key in ("safe", "checked", "reason")] == [False, False, "Forbidden"]
    assert "not trusted" in ask(ca_cert=cluster.ca_cert)["message"]

    api.delete("/api/v1/namespaces/kube-system/pods/etcd-m1")
    result = Target(api, module, namespace())(etcd={**etcd, "timeout": 60})

    assert outcomes(result) == {"etcd-pod": "QuorumUnsafe", "restore-etcd-pod": "created"}
    assert [member["name"] for member in result["quorum"]["members"] if not member["healthy"]] == ["m1"]


def test_the_openshift_layout(api, module, run_pod, image, ca):
    api.add_all(manifests.namespace(name) for name in ("openshift-etcd", "openshift-etcd-operator"))
    client, pids = ca.issue("client"), scratch_dir("pids")
    pair = {"tls.crt": Path(client.cert).read_text(), "tls.key": Path(client.key).read_text()}
    api.add(manifests.secret("openshift-etcd-operator", "etcd-client", pair))
    api.add(
        manifests.configmap(
            "openshift-etcd-operator", "etcd-ca-bundle", {"ca-bundle.crt": Path(ca.cert).read_text()}
        )
    )
    for name, command in etcd_commands().items():
        # The kubelet turns each $$ into $.
        script = f"echo $$$$ > /pids/{name}\nexec {shlex.join(command)}\n"
        container = {
            "image": image,
            "command": ["sh", "-c", script],
            "volumeMounts": [{"name": "pids", "mountPath": "/pids"}],
        }
        volumes = [{"name": "pids", "hostPath": {"path": str(pids)}}]
        run_pod("openshift-etcd", f"etcd-{name}", container, {"app": "etcd"}, hostPID=True, volumes=volumes)
    target = Target(api, module, "openshift-etcd")

    wait_for(
        lambda: not target(etcd={"pods": {}, "timeout": 60}, image="old")["failed"],
        "the gate to open",
        interval=0.5,
    )
    frozen = int((pids / "m2").read_text())
    os.kill(frozen, signal.SIGSTOP)
    try:
        result = target(etcd={"pods": {}, "timeout": 5})
    finally:
        os.kill(frozen, signal.SIGCONT)

    assert target.images() == ("old", "new")
    assert "m2 (" in result["msg"]
    wait_for(
        lambda: not target(etcd={"pods": {}, "timeout": 60})["failed"], "the gate to open again", interval=0.5
    )
    assert target.images() == ("new", "new")
