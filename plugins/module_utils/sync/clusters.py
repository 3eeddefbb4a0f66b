"""Connects to the clusters of a request and reads them, reporting what could not be read."""

from __future__ import annotations

import fnmatch
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

from ..engine.entry import Run
from ..engine.names import quoted
from ..engine.wording import first_few
from ..kube.config import named_connection
from ..kube.errors import Failure, InvalidInput
from . import marks
from .observe import Observed, observe
from .rules import Request


def read_clusters(run: Run, request: Request, *, every_set: bool = False) -> Observed:
    _connect(run, request)
    run.progress.start("reading")
    request = _without_second_names_of_sources(run, request)
    # A removal lists every set's copies, so that it can name the sets that exist without a further request.
    observed = observe(request, run.client_for, every_set=every_set or request.remove_set)
    run.warnings += observed.warnings
    for cluster, failure in sorted(observed.cluster_failures.items()):
        run.failures.append(Failure(failure.reason, f"Cluster {cluster}: {failure.message}") if cluster else failure)
    if unmatched := list(_unmatched_everywhere(request, observed)):
        run.warnings.append(f"No namespace matches {first_few(unmatched)}; check the spelling.")
    if nowhere := [f"{rule.field}.destination.clusters" for rule in request.rules if not rule.clusters]:
        run.warnings.append(f"Nothing is done for an empty list of clusters: {first_few(nowhere)}.")
    _fail_mistyped_exclusions(run, observed)
    if request.remove_set:
        _keep_to_the_set(run, request, observed)
    if not request.rules and "" not in request.clusters and _came_through_own_connection(observed):
        run.warnings.append("The task's own cluster was not searched, though it is a source of these copies. Add it to clusters.")
    return observed


def no_copies_warning(request: Request, of_every_set: Observed) -> str:
    where = "" if request.allowed is None else " within allowed_namespaces"
    sets = sorted({marks.sync_set_of(obj) for obj in of_every_set.inventory.values()} - {""})
    others = f"The sets that exist: {first_few(_nearest_first(request.sync_set, sets), shown=20)}." if sets else "No set has one."
    return f"No copy belongs to the sync set {request.sync_set}{where}; check its name. {others}"


def _nearest_first(name: str, names: list[str]) -> list[str]:
    return list(dict.fromkeys([*get_close_matches(name, names), *names]))


def _connect(run: Run, request: Request) -> None:
    """Sends nothing. It reads every connection's options, so that a bad one is refused before any request."""
    for index, entry in enumerate(run.options["clusters"] or []):
        run.add_cluster(entry["name"], named_connection(f"clusters[{index}].", entry, run.options, run.environ, run.files))
    if "" in request.clusters or any(rule.reads and not rule.reads.cluster for rule in request.rules):
        run.client_for("")
    for rule in request.rules if run.options["clusters"] else ():
        if "" in rule.clusters and run.client.connection.from_current_context:
            cause = "is required beside clusters, or the rule would write to whichever cluster is kubectl's current context."
            advice = "Name its clusters, or choose the task's own with kubeconfig, context or host."
            raise InvalidInput(f"{rule.field}.destination.clusters", f"{cause} {advice}")


def _without_second_names_of_sources(run: Run, request: Request) -> Request:
    """A cluster that is only a source is not pruned through an entry that no rule uses, either."""
    read = {rule.reads.cluster for rule in request.rules if rule.reads} & request.source_only_clusters
    servers = {run.client_for(cluster).connection.server for cluster in read}
    written = {cluster for rule in request.rules for cluster in rule.clusters}
    kept = (name for name in request.clusters if name in written or run.client_for(name).connection.server not in servers)
    return request._replace(clusters=tuple(kept))


def _unmatched_everywhere(request: Request, observed: Observed) -> Iterator[str]:
    """A glob may be meant for one cluster of several, so only those that match in none are worth a warning."""
    clusters = observed.namespaces
    if not request.remove_set:
        counts = Counter(
            (rule, text)
            for (rule, _cluster), parts in observed.targets.unmatched.items()
            for text in dict.fromkeys(str(part) for part in parts if part.text)
        )
        yield from (text for (rule, text), count in counts.items() if count == len(clusters.keys() & rule.clusters))
    if request.allowed and clusters and all(known.complete for known in clusters.values()):
        sources = {rule.source.namespace for rule in request.rules if rule.source}
        for pattern in (*sorted(request.allowed.names), *request.allowed.globs):
            if not (fnmatch.filter(sources, pattern) or any(known.matching(pattern) for known in clusters.values())):
                yield f"allowed_namespaces ({quoted(pattern)})"


def _fail_mistyped_exclusions(run: Run, observed: Observed) -> None:
    by_cause: dict[str, list[object]] = {}
    for ref, cause in observed.targets.withheld.items():
        by_cause.setdefault(cause, []).append(ref)
    for cause, refs in by_cause.items():
        run.failures.append(Failure("ExclusionUnmatched", f"{cause} Correct or drop it. Left alone: {first_few(refs)}."))


def _came_through_own_connection(observed: Observed) -> bool:
    sources = (marks.source_of(ref, obj) for ref, obj in observed.inventory.items())
    return any(source and not source.cluster for source in sources)


def _keep_to_the_set(run: Run, request: Request, observed: Observed) -> None:
    ours = {ref: obj for ref, obj in observed.inventory.items() if marks.sync_set_of(obj) == request.sync_set}
    if not request.clusters:
        run.warnings.append("clusters is an empty list, so no cluster was searched. Leave it out to mean the task's own.")
    elif not (ours or run.failures):
        run.warnings.append(no_copies_warning(request, observed))
    if spared := sorted(request.source_only_clusters - {""}):
        run.warnings.append(f"Copies in {first_few(spared)} stay, as the rules only read there. Without rules, they go too.")
    observed.inventory = ours
