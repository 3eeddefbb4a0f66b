"""From creation to serving on a real node: an image beside upstream's probes, and a small folder."""

import contextlib
import statistics
import sys
import time
from functools import partial

import grpc

from integration.catalog.helpers import Place, source
from testbed import environment
from testbed.namespaces import Namespaces
from testbed.node import sandbox
from testbed.node.cluster import NodeCluster
from testbed.node.traffic import list_packages
from testbed.paths import COLLECTIONS, ROOT
from testbed.processes import wait_for
from testbed.ways import run_module

ROUNDS = 5
CHECK = {"exec": {"command": ["grpc_health_probe", "-addr=:50051", "-rpc-timeout=5s"]}, "timeoutSeconds": 5}
UPSTREAM_PROBES = {
    "startupProbe": {**CHECK, "periodSeconds": 10, "failureThreshold": 10},
    "readinessProbe": {**CHECK, "initialDelaySeconds": 5},
    "livenessProbe": {**CHECK, "initialDelaySeconds": 10},
}


def seconds_until_ready(place, create, label):
    def ready():
        conditions = (
            condition for pod in place.pods(label) for condition in pod["status"].get("conditions", [])
        )
        return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)

    start = time.monotonic()
    create()
    wait_for(ready, "a ready pod", interval=0.05)
    return time.monotonic() - start


def new_place(cluster, **options):
    module = partial(run_module, "in-process")
    return Place(cluster.api, Namespaces(cluster.api)(), module, kubeconfig=cluster.kubeconfig, **options)


def folder_round(cluster):
    """The seconds from the task's start until it has ended and the Service lists the package."""
    place, content = new_place(cluster), [{"name": "cat", "src": str(ROOT / "examples/catalog")}]

    def answers():
        with contextlib.suppress(grpc.RpcError):
            return list_packages(cluster.service_address(place.name, "cat"))

    start = time.monotonic()
    place.ensure(content=content)
    wait_for(answers, "the Service to answer", interval=0.05)
    seconds = time.monotonic() - start
    place.ensure(content=content, state="absent")
    return seconds


def one_round(cluster, image):
    place = new_place(cluster, wait=False)
    ours = seconds_until_ready(place, lambda: place.ensure(source(image=image)), "cat")
    spec = place.template()["spec"]
    spec["containers"][0].update(UPSTREAM_PROBES, lifecycle=None)
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "upstream", "labels": {"olm.catalogSource": "upstream"}},
        "spec": spec,
    }
    theirs = seconds_until_ready(place, lambda: place.add(pod), "upstream")
    place.delete("Pod/upstream")
    place.ensure(source(), state="absent", wait=True)
    return ours, theirs


def main():
    if sandbox.obstacle():
        print(f"Skipped the start of a catalog: {sandbox.obstacle()}.", file=sys.stderr)
        return
    sandbox.reenter()
    environment.isolate()
    sys.path.append(str(COLLECTIONS))
    with NodeCluster() as cluster:
        image, _ = cluster.push_catalog("startup:v1")
        rounds = [one_round(cluster, image) for _ in range(ROUNDS)]
        folder = statistics.median(folder_round(cluster) for _ in range(ROUNDS))
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"\nA catalog from creation to a ready pod, median of {ROUNDS}: {ours:.2f} s.")
    print(f"The same pod with upstream's probes: {theirs:.2f} s, which is {theirs / ours:.1f}x as long.")
    print(f"A small folder from the task's start to the Service's first answer: {folder:.2f} s.")


if __name__ == "__main__":
    main()
