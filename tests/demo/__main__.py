"""Starts a cluster and runs every step."""

import importlib
import pkgutil

from testbed import environment
from testbed.cluster import Cluster
from testbed.node import sandbox
from testbed.node.cluster import NodeCluster

from . import steps
from .show import Show

sandbox.reenter()
environment.isolate()
where = "with a real node, in a network of their own" if sandbox.inside() else "on loopback"
print(f"Starting etcd, kube-apiserver and kube-controller-manager {where}.", flush=True)
with NodeCluster() if sandbox.inside() else Cluster() as cluster:
    show = Show(cluster)
    for step in sorted(file.name for file in pkgutil.iter_modules(steps.__path__)):
        importlib.import_module(f"{steps.__name__}.{step}").run(show)
    show.say("Done. The cluster is removed; `make cluster` starts one to play with.")
