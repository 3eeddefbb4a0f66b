"""deploy/operator as a user builds and deploys it."""

import functools
import shutil
import subprocess
from pathlib import Path

import yaml

from testbed.paths import ROOT
from testbed.processes import scratch_dir, wait_for
from testbed.programs import program

PROJECT = ROOT / "deploy/operator"
NAMESPACE, ACCOUNT = "reconcile-kube-system", "reconcile-kube-controller-manager"
CLUSTER_OPERATOR = "/apis/config.openshift.io/v1/clusteroperators/reconcile-kube"
USER = f"system:serviceaccount:{NAMESPACE}:{ACCOUNT}"


def kubectl(cluster, *arguments, stdin=""):
    command = [program("kubectl"), f"--kubeconfig={cluster.admin_kubeconfig}", *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@functools.cache
def manifests(folder):
    built = subprocess.run(
        [program("kubectl"), "kustomize", PROJECT / "config" / folder], stdout=subprocess.PIPE, check=True
    )
    return list(yaml.load_all(built.stdout, yaml.CSafeLoader))


def deploy(cluster, folder):
    """Applies everything, with no pod for the manager."""
    stopped = [
        {**each, "spec": {**each["spec"], "replicas": 0}} if each["kind"] == "Deployment" else each
        for each in manifests(folder)
    ]
    done = kubectl(
        cluster, "apply", "--warnings-as-errors", "--filename=-", stdin=yaml.safe_dump_all(stopped)
    )
    assert done.returncode == 0, done.stdout
    for crd in manifests("crd"):
        cluster.api.install_crd(crd)
    review = {"spec": {"user": USER, "resourceAttributes": {"verb": "list", "resource": "nodes"}}}
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    wait_for(lambda: cluster.api.create(reviews, review)["status"]["allowed"], "the operator's rights")


class Image:
    """The files that the Dockerfile copies, and the arguments and variables of the manager's container."""

    def __init__(self, folder):
        self.root = scratch_dir("image")
        for line in (PROJECT / "Dockerfile").read_text().splitlines():
            if line.startswith("COPY "):
                source, destination = ROOT / line.split()[1], self.inside(line.split()[2])
                destination.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if source.is_dir() else shutil.copy)(source, destination)
        self.home = self.inside("/opt/ansible")
        self.watches = {
            watch["kind"]: watch for watch in yaml.safe_load((self.home / "watches.yaml").read_text())
        }
        deployment = next(each for each in manifests(folder) if each["kind"] == "Deployment")
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        self.arguments = container["args"]
        env = {entry["name"]: entry["value"] for entry in container["env"]}
        self.env = {
            **{
                name: str(self.inside(value)) if value.startswith("/") else value
                for name, value in env.items()
            },
            "HOME": str(self.home),
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_COLLECTIONS_PATH": str(self.inside("/usr/share/ansible/collections")),
        }

    def inside(self, path):
        return self.root / Path(path).relative_to("/")


def resource(kind, name, annotations=None, **spec):
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": "reconcile.kube/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def condition(obj, type_):
    return next(
        (each for each in ((obj or {}).get("status") or {}).get("conditions", []) if each["type"] == type_),
        {},
    )
