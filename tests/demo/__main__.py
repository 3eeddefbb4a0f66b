"""Starts a cluster and runs every step."""

import importlib
import pkgutil

from testbed import environment
from testbed.cluster import Cluster

from . import steps
from .show import Show

environment.isolate()
print("Starting etcd, kube-apiserver and kube-controller-manager on loopback.", flush=True)
with Cluster() as cluster:
    show = Show(cluster)
    for step in sorted(file.name for file in pkgutil.iter_modules(steps.__path__)):
        importlib.import_module(f"{steps.__name__}.{step}").run(show)
    show.say("Done. The cluster is removed; `make cluster` starts one to play with.")
