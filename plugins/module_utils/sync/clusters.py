"""Connects to the clusters of a request and reads them, reporting what could not be read."""

from __future__ import annotations

from ..engine.entry import Run
from ..engine.wording import first_few
from ..kube.connection import named_connection
from ..kube.errors import Failure
from .observe import Observed, observe
from .rules import Request


def read_clusters(run: Run, request: Request, *, every_set: bool = False) -> Observed:
    _connect(run, request)
    run.progress.start("reading")
    observed = observe(request, run.client_for, every_set=every_set)
    run.warnings += observed.warnings
    if observed.targets.unmatched and not request.remove_set:
        fields = first_few([f"{rule.field}.destination.namespaces" for rule in observed.targets.unmatched])
        run.warnings.append(f"No namespace matches {fields}; check the spelling. To mean none, give an empty list.")
    for cluster, failure in sorted(observed.cluster_failures.items()):
        run.failures.append(Failure(failure.reason, f"Cluster {cluster}: {failure.message}") if cluster else failure)
    return observed


def _connect(run: Run, request: Request) -> None:
    """Sends nothing. It reads every connection's options, so that a bad one is refused before any request."""
    for index, entry in enumerate(run.options["clusters"] or []):
        run.add_cluster(entry["name"], named_connection(f"clusters[{index}].", entry, run.options, run.environ, run.files))
    if "" in request.clusters or any(rule.reads and not rule.reads.cluster for rule in request.rules):
        run.client_for("")
