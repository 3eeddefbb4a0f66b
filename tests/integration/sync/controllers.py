"""Plays the workload controllers and the kubelet through the real API server, for tests that have no node."""

import contextlib
import threading

import urllib3

from integration.sync.workloads import container, workload
from testbed.api import ApiError
from testbed.manifests import secret_text

BAD = "crashes"
RESTARTED_FOR = "reconcile.kube/restarted-for"
GROUPS = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "Rollout": "argoproj.io/v1alpha1",
    "DeploymentConfig": "apps.openshift.io/v1",
}


def crd(kind):
    group, version = GROUPS[kind].split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": schema,
    }
    names = {"plural": f"{kind.lower()}s", "kind": kind}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [served]},
    }


def consumer(namespace, name="app", kind="Deployment", reads=("regcred",), **spec):
    """It has a probe, so a wait need not watch it stay ready."""
    sources = [{"secretRef": {"name": one}} for one in reads]
    main = container(envFrom=sources, readinessProbe={"exec": {"command": ["true"]}})
    manifest = workload(namespace, name, {"containers": [main]}, kind)
    return {**manifest, "apiVersion": GROUPS[kind], "spec": {**manifest["spec"], **spec}}


def status_of(kind, generation, *, ready):
    if kind == "DaemonSet":
        counts = {"desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1}
        return {"observedGeneration": generation, **counts, "numberReady": +ready, "numberAvailable": +ready}
    counts = {"replicas": 1, "updatedReplicas": 1, "readyReplicas": +ready, "availableReplicas": +ready}
    if kind == "Rollout":
        return {
            "observedGeneration": str(generation),
            **counts,
            "phase": "Healthy" if ready else "Progressing",
        }
    return {"observedGeneration": generation, **counts}


@contextlib.contextmanager
def _passing_errors():
    """The next step tries again. The error is printed, in case it does not pass."""
    try:
        yield
    except (ApiError, urllib3.exceptions.HTTPError) as error:
        print(f"The controllers met: {error}")


class Controllers:
    """A workload crashes if a Secret that it reads holds `BAD` when it rolls. `started` logs each start."""

    def __init__(self, api, prefix, kinds=("Deployment",), *, quotes_values=True):
        self._api, self._prefix, self._kinds = api, prefix, kinds
        self._quotes_values = quotes_values
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._work)
        self.started = []
        self.frozen = False

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def add(self, *manifests):
        self._api.add_all(manifests)
        self.step()
        self.started.clear()

    def is_watched(self, request):
        """A run looks at pods only once it has waited for a second."""
        return request.resource == "pods"

    def step(self, _request=None):
        with self._lock, _passing_errors():
            for kind in self._kinds:
                for obj in self._api.list(f"/apis/{GROUPS[kind]}/{kind.lower()}s"):
                    if obj["metadata"]["namespace"].startswith(self._prefix):
                        self._reconcile(kind, obj)

    def _reconcile(self, kind, obj):
        holder, observed = obj, {}
        if reference := obj["spec"].get("workloadRef"):
            namespace = obj["metadata"]["namespace"]
            holder = self._api.find(f"/apis/apps/v1/namespaces/{namespace}/deployments/{reference['name']}")
            observed = {"workloadObservedGeneration": str(holder["metadata"]["generation"])}
        wanted = {"observedGeneration": obj["metadata"]["generation"], **observed}
        if any(str(obj.get("status", {}).get(key)) != str(value) for key, value in wanted.items()):
            self._roll(kind, obj, holder, observed)

    def _work(self):
        while not self._stop.wait(0.05):
            if not self.frozen:
                self.step()

    def _roll(self, kind, obj, holder, observed):
        """`holder` has the pod template."""
        namespace, name = obj["metadata"]["namespace"], obj["metadata"]["name"]
        template, base = holder["spec"]["template"], f"/api/v1/namespaces/{namespace}"
        inputs = [one["secretRef"]["name"] for one in template["spec"]["containers"][0]["envFrom"]]
        values = [
            secret_text(self._api.find(f"{base}/secrets/{one}") or {}).get("token", "") for one in inputs
        ]
        crashes = any(BAD in value for value in values)
        if crashes:
            self._crash(
                base,
                f"{name}-{holder['metadata']['generation']}",
                template,
                values if self._quotes_values else [],
            )
        self.started.append((namespace, name, *values))
        status = status_of(kind, obj["metadata"]["generation"], ready=not crashes)
        path = f"/apis/{GROUPS[kind]}/namespaces/{namespace}/{kind.lower()}s/{name}/status"
        self._api.patch(path, {"status": {**status, **observed}})

    def _crash(self, base, name, template, values):
        if not self._api.find(f"{base}/serviceaccounts/default"):
            self._api.create(f"{base}/serviceaccounts", {"metadata": {"name": "default"}})
        if not self._api.find(f"{base}/pods/{name}"):
            self._api.create(f"{base}/pods", {**template, "metadata": {**template["metadata"], "name": name}})
        state = {
            "name": "main",
            "image": "localhost/none",
            "restartCount": 2,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 3, "message": f"cannot use {values}"}},
        }
        self._api.patch(f"{base}/pods/{name}/status", {"status": {"containerStatuses": [state]}})
