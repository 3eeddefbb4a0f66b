"""deploy/watch as its README deploys it, with examples/cluster.yml, in real pods under the shipped rights."""

import shutil

import pytest
import urllib3

from demo.scene import prepare
from integration.operator.project import kubectl
from node.watch import image
from testbed import manifests
from testbed.manifests import secret_text
from testbed.node import registry
from testbed.paths import ROOT
from testbed.processes import scratch_dir, wait_for

NAMESPACE = "reconcile-kube-watch"
USER = f"system:serviceaccount:{NAMESPACE}:watch"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/watch"
STATUS = "/apis/config.openshift.io/v1/clusteroperators/platform"
EXAMPLES = (
    "cluster.yml",
    "catalog/widget/catalog.yaml",
    "templates/etcd-pod.yaml",
    "templates/restore-etcd-pod.yaml",
)


class Deployment:
    def __init__(self, cluster):
        self._cluster, self._api = cluster, cluster.api
        self.folder = shutil.copytree(ROOT / "deploy/watch", scratch_dir("deploy") / "watch")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def kubectl(self, *arguments):
        done = kubectl(self._cluster, *arguments)
        assert done.returncode == 0, done.stdout + self.logs() + self.events()
        return done.stdout

    def apply(self):
        self.kubectl("apply", "--server-side", "--warnings-as-errors", f"--kustomize={self.folder}")

    def roll_out(self):
        self.apply()
        self.kubectl("rollout", "status", f"-n{NAMESPACE}", "deployment/watch", "--timeout=120s")
        wait_for(lambda: len(self.pods()) == 2 and self.leader() in self.pods(), "the old pods to end")

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self._api.list(PODS)}

    def leader(self):
        return self._api.get(LEASE)["spec"]["holderIdentity"].partition("_")[0]

    def logs(self):
        return "".join(kubectl(self._cluster, "logs", f"-n{NAMESPACE}", pod).stdout for pod in self.pods())

    def events(self):
        return kubectl(self._cluster, "events", f"-n{NAMESPACE}").stdout


@pytest.fixture(scope="module")
def deployed(cluster):
    prepare(cluster.api, teams=["team-a", "team-b"])
    cluster.registry.push("watch:0.2.0", image.build())
    deployment = Deployment(cluster)
    for name in EXAMPLES:
        shutil.copy(ROOT / "examples" / name, deployment.folder)
    files = "\n".join(f"      - {name.rpartition('/')[2]}" for name in EXAMPLES)
    deployment.edit("kustomization.yaml", "      - cluster.yml", files)
    deployment.edit("cluster.yml", "src: catalog/", "src: catalog.yaml")  # A ConfigMap has no folders.
    deployment.edit("kustomization.yaml", "registry.example/reconcile-kube-watch", f"'{registry.HOST}/watch'")
    deployment.edit("kustomization.yaml", "# - rbac/", "- rbac/")
    with cluster.requests(USER) as seen:
        deployment.roll_out()
        yield deployment
        deployment.kubectl("delete", f"-n{NAMESPACE}", "deployment/watch")
        wait_for(lambda: not deployment.pods(), "the pods to end")
        cluster.api.delete("/apis/apps/v1/namespaces/olm/deployments")
    assert seen.writes
    assert {
        request.uri.partition("&resourceVersion")[0] for request in seen.all if request.status == 403
    } == set()


def copied(api, team, token):
    path = f"/api/v1/namespaces/{team}/secrets/regcred"
    wait_for(lambda: secret_text(api.find(path) or {}) == {"token": token}, f"{path} to hold {token}")


def rotate(api, token):
    api.patch("/api/v1/namespaces/platform/secrets/regcred", {"stringData": {"token": token}})
    copied(api, "team-a", token)


def is_healthy(api):
    conditions = ((api.find(STATUS) or {}).get("status") or {}).get("conditions", [])
    return {("Available", "True"), ("Degraded", "False")} <= {(c["type"], c["status"]) for c in conditions}


def test_all_four_roles_stay_converged_and_one_pod_leads(deployed, api):
    wait_for(lambda: is_healthy(api), "a healthy ClusterOperator")

    rotate(api, "rotated")
    api.add(manifests.namespace("team-new"))
    copied(api, "team-new", "rotated")
    for path in (
        "/api/v1/namespaces/olm/services/widgets",
        "/api/v1/namespaces/etcd/configmaps/etcd-pod",
        STATUS,
    ):
        api.delete(path)
        wait_for(lambda path=path: api.find(path), f"{path} to be back")

    leading = {
        name: "reconcile_kube_leader 1.0"
        in urllib3.request("GET", f"http://{pod['status']['podIP']}:8080/metrics", timeout=60).data.decode()
        for name, pod in deployed.pods().items()
    }
    assert sorted(leading.values()) == [False, True] and leading[deployed.leader()]
    wait_for(lambda: "created Secret team-new/regcred" in deployed.logs(), "a line in the log")
    assert "WARNING" not in deployed.logs() and "rotated" not in deployed.logs()


def test_a_deleted_leader_releases_the_lease(deployed, api):
    leader, version = deployed.leader(), api.get(LEASE)["metadata"]["resourceVersion"]

    api.delete(f"{PODS}/{leader}")
    wait_for(lambda: deployed.leader() not in ("", leader), "another leader")

    since = f"{LEASE.removesuffix('/watch')}?watch=true&timeoutSeconds=1&resourceVersion={version}"
    assert '"holderIdentity":""' in deployed.kubectl("get", "--raw", since)
    rotate(api, "after-a-takeover")


def test_a_new_file_rolls_the_pods_and_a_wrong_one_leaves_the_old_pods_at_work(deployed, api):
    deployed.roll_out()
    old = deployed.pods().keys()

    deployed.edit("cluster.yml", "kind: Secret", "kind: Secert")
    deployed.apply()
    wait_for(lambda: "Secert" in str([pod["status"] for pod in deployed.pods().values()]), "a pod to say why")
    assert deployed.leader() in old
    rotate(api, "beside-a-mistake")

    deployed.edit("cluster.yml", "kind: Secert", "kind: Secret")
    deployed.edit("cluster.yml", "[team-*]", "[team-*, etcd]")
    deployed.roll_out()
    assert old.isdisjoint(deployed.pods())
    copied(api, "etcd", "beside-a-mistake")


@pytest.mark.parametrize(
    "request_",
    ["create pods -n team-a", "create roles -n etcd", "update leases -n kube-system", "delete namespaces"],
)
def test_it_may_do_nothing_more(deployed, cluster, request_):
    assert kubectl(cluster, "auth", "can-i", f"--as={USER}", *request_.split()).stdout.split()[-1] == "no"
