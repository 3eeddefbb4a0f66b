"""The real ansible-operator, as a plain process with the shipped files, arguments and rights.

Its proxy and its API have fixed ports, so it runs only in the sandbox.
"""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from integration.operator.project import (
    ACCOUNT,
    CLUSTER_OPERATOR,
    NAMESPACE,
    Image,
    condition,
    deploy,
    resource,
)
from testbed import definitions
from testbed.processes import Server, wait_for

BINARY = os.environ.get("RECONCILE_KUBE_ANSIBLE_OPERATOR")
PERIOD = "ansible.sdk.operatorframework.io/reconcile-period"
CONFIG = "cluster-operator"
TIMEOUT = 120


def pytest_runtest_setup():
    if not BINARY:
        pytest.skip("set RECONCILE_KUBE_ANSIBLE_OPERATOR to the path of ansible-operator")


class Operator:
    def __init__(self, cluster):
        self._api, self.image = cluster.api, Image(CONFIG)
        outside_a_pod = [
            "--health-probe-bind-address=127.0.0.1:0",
            f"--leader-election-namespace={NAMESPACE}",
        ]
        command = ["env", f"--chdir={self.image.home}", BINARY, "run", *self.image.arguments, *outside_a_pod]
        env = {**self.image.env, "KUBECONFIG": cluster.service_account(NAMESPACE, ACCOUNT).kubeconfig}
        self.server = Server(command, cluster.directory / "operator.log", env).start()
        self.created = {}  # The kind at each path.

    @property
    def log(self):
        return self.server.log.read_text()

    def restart(self):
        self.wait_until_idle()
        self.server.stop()
        self._api.delete(
            f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/reconcile-kube"
        )  # Saves its 15 s.
        self.server.start()

    def add(self, kind, name, period="1h", annotations=None, **spec):
        """Returns the resource's path. With the long period, only a watch can start another run."""
        path = self._api.path(
            self._api.add(resource(kind, name, {PERIOD: period, **(annotations or {})}, **spec))
        )
        self.created[path] = kind
        return path

    def wait(self, ready, what):
        try:
            return wait_for(ready, what, TIMEOUT, interval=0.2)
        except TimeoutError as error:
            error.add_note(
                f"{[(self._api.find(path) or {}).get('status') for path in self.created]}\n{self.log[-6000:]}"
            )
            raise

    def status(self, path, reason="AsExpected"):
        """Waits until the current spec has been judged, and is Ready or not for that reason."""

        def judged():
            obj = self._api.get(path)
            current = obj.get("status", {}).get("observedGeneration") == obj["metadata"]["generation"]
            return current and condition(obj, "Ready")["reason"] == reason and obj["status"]

        return self.wait(judged, f"{path} to be {reason}")

    def delete(self, *paths):
        self._api.delete_all(paths)
        self.wait(lambda: not any(map(self._api.find, paths)), f"{paths} to go")

    def artifacts(self, path):
        """Where ansible-runner keeps the variables and events of the resource's runs."""
        return Path(
            "/tmp/ansible-operator/runner/reconcile.kube/v1alpha1",
            self.created[path],
            path.rpartition("/")[2],
        )

    def runs(self, path):
        return self.log.count(f", {path.rpartition('/')[2]}/) -----")

    def wait_for_runs(self, count, *paths):
        targets = {path: self.runs(path) + count for path in paths}
        self.wait(
            lambda: all(self.runs(path) >= target for path, target in targets.items()), f"{count} more runs"
        )

    def wait_until_idle(self):
        """An operator that triggers itself never has two seconds without a child process."""
        busy_at = time.monotonic()

        def idle():
            nonlocal busy_at
            if (
                subprocess.run(
                    ["ps", "--ppid", str(self.server.process.pid)], stdout=subprocess.DEVNULL
                ).returncode
                == 0
            ):
                busy_at = time.monotonic()
            return time.monotonic() - busy_at > 2

        self.wait(idle, "the operator to be idle")


@pytest.fixture(scope="package")
def started(cluster):
    definitions.install(
        cluster.api, "catalogsources.operators.coreos.com", "clusteroperators.config.openshift.io"
    )
    deploy(cluster, CONFIG)
    operator = Operator(cluster)
    yield operator
    operator.server.stop()
    for path in operator.created:
        shutil.rmtree(operator.artifacts(path), ignore_errors=True)


@pytest.fixture
def operator(started, cluster, api):
    """Also holds every test to the shipped rights: no request may be refused."""
    with cluster.requests() as seen:
        yield started
        left = [path for path in started.created if api.find(path)]
        for path in left:
            api.patch(path, {"metadata": {"finalizers": None}})
        api.delete_all([path for path in left if api.find(path)])
        started.wait_until_idle()
        if api.find(CLUSTER_OPERATOR):
            api.delete(CLUSTER_OPERATOR)  # Its inertia would go on counting from this test's faults.
    assert [request for request in seen.all if request.status == 403] == []
