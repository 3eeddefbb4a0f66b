"""Connects the clusters of a request, and reports those that could not be read."""

from __future__ import annotations

from ..engine.entry import Run
from ..kube.connection import named_connection
from ..kube.errors import Failure
from .observe import Observed
from .rules import Request


def connect_clusters(run: Run, request: Request) -> None:
    """Sends nothing. It reads every connection's options, so that a bad one is refused before any write."""
    for index, entry in enumerate(run.options["clusters"] or []):
        run.add_cluster(entry["name"], named_connection(f"clusters[{index}].", entry, run.options, run.environ, run.files))
    if "" in request.clusters or any(rule.reads and not rule.reads.cluster for rule in request.rules):
        run.client_for("")


def report_observation(run: Run, observed: Observed) -> None:
    run.warnings += observed.warnings
    for cluster, failure in sorted(observed.cluster_failures.items()):
        run.failures.append(Failure(failure.reason, f"Cluster {cluster}: {failure.message}") if cluster else failure)
