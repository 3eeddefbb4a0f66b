"""Where schedules are played, one after another: API servers with no controllers, each behind a
fault proxy.
"""

import contextlib
import functools
import json
import threading
import time
from concurrent import futures

import urllib3

from testbed import definitions, faults, manifests, webhooks
from testbed.api import ApiError
from testbed.cluster import Cluster
from testbed.etcd_cluster import EtcdCluster
from testbed.fault_proxy import FaultProxy
from testbed.playbooks import run_playbook
from testbed.processes import wait_for

from .forks import Ending, Forks
from .state import FOREIGN, Key

HOME, EDGE = "home", "edge"
VAULT, RELAY = "soak-vault", "soak-relay"
HOOKED = "soak-hooked"  # A mutating webhook works here.
TEAMS = [f"soak-team-{number}" for number in range(3)]
# More than resource_sync reads one by one.
CROWD = [f"soak-crowd-{number:02}" for number in range(34)]
CRDS = (
    "catalogsources.operators.coreos.com",
    "clusteroperators.config.openshift.io",
    "etcds.operator.openshift.io",
)
PATIENT_SECONDS = 120


def _mutate(obj):
    """Adds a key to all data, and sends images to a mirror.

    Like real webhooks, it leaves its own work as it is.
    """
    if obj["kind"] == "Deployment":
        for container in obj["spec"]["template"]["spec"]["containers"]:
            container["image"] = container["image"].replace("registry.example/", "mirror.example/")
    else:
        obj["data"] = {**obj.get("data", {}), "injected": "aG9vaw=="}


class Site:
    """One API server and its proxy."""

    def __init__(self, stack, crds):
        # A watch that etcd serves can start before the API server's last restart.
        self.cluster = stack.enter_context(
            Cluster(controllers=(), apiserver_flags=["--watch-cache-sizes=secrets#0"])
        )
        self.api = self.cluster.api
        self.proxy = stack.enter_context(FaultProxy(self.cluster))
        self.workloads = None  # A world in which pods run puts its `Workloads` here.
        self._crds = crds
        self._terminating = set()
        self._restart = None
        definitions.install(self.api, *crds)
        self.api.add_all(map(manifests.namespace, [VAULT, RELAY, HOOKED, *TEAMS, *CROWD]))
        self._clock = self.api.path(self.api.add(manifests.secret("default", "clock", {})))

    def revision(self):
        return self.api.get("/api/v1/namespaces/default/secrets")["metadata"]["resourceVersion"]

    def secrets_since(self, revision):
        """Every version that any Secret has had since then, in order.

        A write of our own tells where the watch may end.
        """
        now = self.api.patch(self._clock, {"stringData": {"now": str(time.monotonic_ns())}})["metadata"][
            "resourceVersion"
        ]
        url = f"{self.cluster.url}/api/v1/secrets?watch=true&resourceVersion={revision}"
        with urllib3.PoolManager(ca_certs=self.cluster.ca_cert, timeout=PATIENT_SECONDS) as pool:
            headers = {"Authorization": f"Bearer {self.cluster.admin_token}"}
            with contextlib.closing(
                pool.request("GET", url, headers=headers, preload_content=False)
            ) as stream:
                for event in map(json.loads, stream):
                    assert event["type"] != "ERROR", event
                    if event["object"]["metadata"]["resourceVersion"] == now:
                        return
                    yield event["object"]
        raise AssertionError("The watch on Secrets ended early.")

    def terminate(self, namespace):
        """With no controller to empty it, the namespace stays so."""
        self.api.delete(f"/api/v1/namespaces/{namespace}")
        self._terminating.add(namespace)
        wait_for(lambda: not self._admits(namespace), f"{namespace} to refuse new objects", interval=0.01)

    def restart(self):
        if not self._restart:
            self.cluster.stop_apiserver()
            self._restart = threading.Thread(target=self.cluster.start_apiserver)
            self._restart.start()

    def settle(self):
        """Waits until nothing that a run or a fault set off is still going on."""
        self.proxy.drain()
        self.await_restart()

    def await_restart(self):
        if self._restart:
            self._restart.join()
            self._restart = None
            definitions.install(self.api, *self._crds)

    def revive_namespaces(self):
        while self._terminating:
            name = self._terminating.pop()
            path = f"/api/v1/namespaces/{name}"
            self.api.replace(f"{path}/finalize", {**self.api.get(path), "spec": {"finalizers": []}})
            self.api.add(manifests.namespace(name))
            wait_for(functools.partial(self._admits, name), f"{name} to take new objects", interval=0.01)

    def _admits(self, namespace):
        try:
            return self.api.add(manifests.configmap(namespace, "probe", {}), dryRun="All")
        except ApiError:
            return False


class Lab:
    """Use it in a `with` block. Servers start when a scenario first needs them."""

    def __init__(self):
        self._stack = contextlib.ExitStack()
        self._forks = Forks()
        self._stack.callback(self._forks.close)
        self._second_forks = Forks()
        self._stack.callback(self._second_forks.close)
        self._background = self._stack.enter_context(futures.ThreadPoolExecutor(1))
        self._sites = {}
        self._etcds = {}
        self._webhook = None
        self.references = {}  # How each world fares without faults.
        self.kill = self._forks.kill

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def site(self, name=HOME):
        if name not in self._sites:
            self._sites[name] = Site(self._stack, CRDS if name == HOME else ())
        return self._sites[name]

    def etcd(self, members):
        if members not in self._etcds:
            self._etcds[members] = self._stack.enter_context(
                EtcdCluster([f"m{number}" for number in range(members)])
            )
        return self._etcds[members]

    def start_webhook(self):
        if not self._webhook:
            resources = ("secrets", "configmaps", "deployments")
            self._webhook = self._stack.enter_context(
                webhooks.mutating(self.site().cluster, [HOOKED], _mutate, resources)
            )

    def add(self, *objects, cluster=HOME):
        return self.site(cluster).api.add_all(objects)

    def add_foreign(self, *objects, cluster=HOME):
        """Objects that no run may write."""
        for obj in objects:
            obj["metadata"]["labels"] = {**obj["metadata"].get("labels", {}), **FOREIGN}
        return self.add(*objects, cluster=cluster)

    def run(self, module, arguments, *, time_limit=PATIENT_SECONDS, defect=None, check=False):
        """Through the proxies, with whatever faults they hold."""
        if workloads := self.site().workloads:
            self.site().proxy.inject(faults.first(workloads.step), workloads.is_watched, name="cluster-moves")
        ending = self._forks.run(
            module,
            {**arguments, "kubeconfig": self.site().proxy.kubeconfig},
            time_limit=time_limit,
            defect=defect,
            check=check,
        )
        for site in self._sites.values():
            site.settle()
        return ending

    def watch(self, module, arguments, *, defect=None):
        """Starts watch behind the proxies. Give what this returns to `stop_watching`."""
        arguments = {**arguments, "kubeconfig": self.site().proxy.kubeconfig}
        return self._background.submit(
            self._forks.run, module, arguments, time_limit=5 * PATIENT_SECONDS, defect=defect, watch=True
        )

    def stop_watching(self, watcher):
        while not futures.wait([watcher], 0.01).done:
            self.kill()
        for site in self._sites.values():
            site.settle()
        return watcher.result()

    def run_beside(self, module, arguments, *, defect=None):
        """While another run is under way, and past the proxies."""
        direct = {**arguments, "kubeconfig": self.site().cluster.kubeconfig}
        if "clusters" in arguments:
            direct["clusters"] = [
                {**one, "kubeconfig": self.site(one["name"]).cluster.kubeconfig}
                for one in arguments["clusters"]
            ]
        return self._second_forks.run(module, direct, time_limit=PATIENT_SECONDS, defect=defect)

    def audit(self, module, arguments, **connection):
        """The playbook `audit` for this one job. Its exit code is given as a module's result."""
        variables = {f"{module}_{option}": value for option, value in arguments.items()}
        variables["reconcile_kube_connection"] = {"kubeconfig": self.site().proxy.kubeconfig, **connection}
        started = time.monotonic()
        run = run_playbook("reconcile.kube.audit", vars=variables)
        result = {"changed": False, "failed": run.rc != 0, "msg": str(run.results[-1].get("msg"))}
        return Ending(result, run.output, time.monotonic() - started, killed=False)

    def prepare(self, module, arguments):
        """A run that is part of building a world."""
        ending = self.run(module, arguments)
        assert ending.result and not ending.result["failed"], ending

    def snapshot(self, clusters, collections):
        state = {}
        for name in clusters:
            for collection in collections:
                root, _, resource = collection.rpartition("/")
                listed = self.site(name).api.get(collection)
                for obj in listed["items"]:
                    namespace = obj["metadata"].get("namespace")
                    if namespace is None or namespace.startswith("soak-"):
                        scope = f"/namespaces/{namespace}" if namespace else ""
                        state[Key(name, f"{root}{scope}/{resource}/{obj['metadata']['name']}")] = obj
        return state

    def clear(self, state):
        for name, site in self._sites.items():
            site.proxy.heal()
            site.workloads = None
            site.api.delete_all([key.path for key in state if key.cluster == name])
            site.revive_namespaces()
