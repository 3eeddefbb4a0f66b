"""What a job is given, and what it returns."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from testbed.cluster import Cluster, start_all
from testbed.namespaces import Namespaces
from testbed.processes import scratch_dir

from .latency import delaying_proxy


@dataclass(frozen=True)
class Playbook:
    """`content` is a list of tasks, a list of plays, a path or a playbook's name. `vars` are extra variables."""

    content: list | str
    vars: dict = field(default_factory=dict)
    args: tuple = ()


@dataclass(frozen=True)
class Contest:
    """One job, done by us and by each rival. Where a Playbook is expected, a list of tasks will do.

    `reset` undoes the job. `state` returns what the job is meant to achieve, without either side's own marks.
    A `settled` job is timed with nothing left to do; any other is reset before each run.
    """

    title: str
    ours: Playbook | list
    rivals: dict[str, Playbook | list]
    reset: Callable[[], object]
    state: Callable[[], object]
    settled: bool = False


class Bench(contextlib.ExitStack):
    """A new API server for one job. Playbooks run in `directory`, with KUBECONFIG naming `cluster`."""

    def __init__(self, scale=1.0, latency_ms=0, interface="task"):
        super().__init__()
        self.scale, self.latency_ms, self.interface = scale, latency_ms, interface
        self.directory = scratch_dir("bench")
        self.clusters = []
        self._kubeconfigs = {}
        (self.cluster,) = self.add_clusters(1)
        self.api = self.cluster.api
        self.namespace = Namespaces(self.api, "bench")

    def scaled(self, count):
        return max(1, round(count * self.scale))

    def add_clusters(self, count, **options):
        """Starts more API servers, whose requests count too."""
        added = start_all([Cluster(**{"controllers": (), **options}) for _ in range(count)])
        for cluster in added:
            self.callback(cluster.stop)
        self.clusters += added
        return added

    def kubeconfig(self, cluster):
        """The way to `cluster` for a playbook, with the latency that was asked for."""
        if not self.latency_ms:
            return cluster.kubeconfig
        if cluster not in self._kubeconfigs:
            port = self.enter_context(delaying_proxy(cluster.port, self.latency_ms / 1000))
            self._kubeconfigs[cluster] = cluster.write_kubeconfig(
                "delayed", {"token": cluster.token}, f"https://127.0.0.1:{port}"
            )
        return self._kubeconfigs[cluster]
