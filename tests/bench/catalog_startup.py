"""From creation to serving on a real node: our registry beside the same pod with upstream's probes."""

import statistics
import sys
import time

from integration.catalog.helpers import Place, source
from testbed import environment
from testbed.namespaces import Namespaces
from testbed.node import sandbox
from testbed.node.cluster import NodeCluster
from testbed.paths import COLLECTIONS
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


def one_round(cluster, image):
    def module(name, args, **options):
        return run_module("in-process", name, args, **options)

    place = Place(cluster.api, Namespaces(cluster.api)(), module, kubeconfig=cluster.kubeconfig, wait=False)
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
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"\nA catalog from creation to a ready pod, median of {ROUNDS}: {ours:.2f} s.")
    print(f"The same pod with upstream's probes: {theirs:.2f} s, which is {theirs / ours:.1f}x as long.")


if __name__ == "__main__":
    main()
