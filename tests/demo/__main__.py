"""Starts a cluster, with a real node where one can run, and tells the story on it."""

from testbed import environment
from testbed.cluster import Cluster
from testbed.etcd_cluster import EtcdCluster
from testbed.node import sandbox
from testbed.node.cluster import NodeCluster

from . import story
from .show import Show

sandbox.reenter()
environment.isolate()
print(
    f"Starting a Kubernetes control plane, {'a node, ' if sandbox.inside() else ''}and three etcd members.",
    flush=True,
)
with NodeCluster() if sandbox.inside() else Cluster() as cluster, EtcdCluster() as etcd:
    show = Show(cluster, etcd, has_node=sandbox.inside())
    if not show.has_node:
        show.say(
            f"No pod can run here: {sandbox.obstacle()}. The catalog's objects are created, but"
            f" it will never serve."
        )
    for step in story.STEPS:
        step(show)
    show.say("Done. The cluster is removed; `make cluster` starts one to play with.")
