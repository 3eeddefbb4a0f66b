"""What a job is given, and what it returns."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from testbed.cluster import Cluster, start_all
from testbed.etcd_cluster import CLIENT_PORT, EtcdCluster
from testbed.namespaces import Namespaces
from testbed.processes import scratch_dir

from .latency import Wire

INTERFACES = ("task", "loop", "role", "site", "audit", "check", "diff", "module")
DELAYED_ETCD_PORT = 12379


def count_of(count, noun):
    """For titles."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Playbook:
    """`content` is a list of tasks, a list of plays, a path or a playbook's name. `vars` are extra variables.

    A run has to end with one of `exit_codes`, and to print something that matches `prints`.
    """

    content: list | str
    vars: dict = field(default_factory=dict)
    args: tuple = ()
    exit_codes: tuple = (0,)
    prints: str = ""


@dataclass(frozen=True)
class Contest:
    """One job, done by us and by each rival. Where a Playbook is expected, a list of tasks will do.

    A rival has "batched" in its name if it always hands the work to one kubernetes.core task.
    `reset` undoes the job. `state` returns what the job is meant to achieve, without either side's own marks.
    A job with neither only reads. A `settled` job is timed with nothing left to do; any other is reset before
    each run. The first of `interfaces` is the job's usual one. For a job that waits, `ready_at` returns the
    time.monotonic() at which the last thing became ready.
    """

    title: str
    ours: Playbook | list
    rivals: dict[str, Playbook | list]
    reset: Callable[[], object] | None = None
    state: Callable[[], object] | None = None
    settled: bool = False
    interfaces: tuple = INTERFACES
    ready_at: Callable[[], float] | None = None

    @property
    def has_work(self):
        """Whether a timed run finds something to write."""
        return bool(self.reset) and not self.settled


class Bench(contextlib.ExitStack):
    """A new API server for one job. Playbooks run in `directory`, with KUBECONFIG naming `cluster`."""

    def __init__(self, scale=1.0, latency_ms=0):
        super().__init__()
        self.scale, self.latency_ms = scale, latency_ms
        self.wire = Wire(latency_ms / 1000)
        self.directory = scratch_dir("bench")
        self.clusters = []
        self._urls = {}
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

    def url(self, cluster):
        """The way to `cluster` for a playbook, with the latency that was asked for."""
        if self.latency_ms and cluster not in self._urls:
            port = self.enter_context(self.wire.proxy(cluster.address, cluster.port))
            self._urls[cluster] = f"https://{cluster.address}:{port}"
        return self._urls.get(cluster, cluster.url)

    def kubeconfig(self, cluster):
        return cluster.write_kubeconfig("bench", {"token": cluster.token}, self.url(cluster))

    def add_etcd(self, members=3):
        """Starts an etcd, and returns the `etcd` option that reaches it with the latency that was
        asked for.
        """
        etcd = self.enter_context(EtcdCluster([f"m{number}" for number in range(members)]))
        if not self.latency_ms:
            return etcd.options
        for member in etcd.members:
            self.enter_context(self.wire.proxy(member.address, CLIENT_PORT, DELAYED_ETCD_PORT))
        endpoints = [f"https://{member.address}:{DELAYED_ETCD_PORT}" for member in etcd.members]
        # Without http_port we would also take the short cut to the URLs that the members advertise.
        return {**etcd.options, "endpoints": endpoints, "http_port": DELAYED_ETCD_PORT}
