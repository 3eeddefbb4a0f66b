"""The warnings and failures that belong to no single copy. Pure."""

from __future__ import annotations

import fnmatch
from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from .._engine.names import first_few, grouped, quoted
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref
from . import metadata
from .plan import CopyPlan
from .snapshot import Snapshot
from .spec import Spec


def failures(snapshot: Snapshot, plan: CopyPlan) -> Iterator[Failure]:
    for cluster, failure in sorted(snapshot.cluster_failures.items()):
        yield Failure(failure.reason, f"Cluster {cluster}: {failure.message}") if cluster else failure
    withheld = grouped((cause, ref) for ref, cause in snapshot.destinations.withheld.items())
    for cause, refs in withheld.items():
        yield Failure(
            Reason.EXCLUSION_UNMATCHED, f"{cause} Correct or drop it. Left alone: {first_few(refs)}."
        )
    for (rule, cluster), failure in snapshot.destinations.unexpanded.items():
        where = f" in cluster {cluster}" if cluster else ""
        yield Failure(failure.reason, f"{rule.field} cannot select namespaces{where}. {failure.message}")
    with_copies = set(snapshot.destinations.rule_for.values())
    for rule, planner in plan.planners.items():
        reported = rule in with_copies or any(
            ref.cluster in snapshot.cluster_failures for ref in rule.objects
        )
        if isinstance(planner.payload, Failure) and not (reported or planner.tolerates_missing_source):
            yield Failure(planner.payload.reason, f"{rule.field}: {planner.payload.message}")


def warnings(spec: Spec, snapshot: Snapshot) -> Iterator[str]:
    yield from snapshot.warnings
    if unmatched := list(_unmatched_everywhere(spec, snapshot)):
        yield f"No namespace matches {first_few(unmatched)}; check the spelling."
    if nowhere := [f"{rule.field}.destination.clusters" for rule in spec.rules if not rule.clusters]:
        yield f"Nothing is done for an empty list of clusters: {first_few(nowhere)}."
    if idle := _absent_rules_with_nothing_to_delete(spec, snapshot):
        yield f"Found nothing to delete for {first_few(idle)}. Check the kind and name, or remove the rule."
    if spec.rollout and spec.rules and not any(rule.restart_consumers for rule in spec.rules):
        yield "rollout has no effect, because no rule has restart_consumers."
    copies = snapshot.inventory
    if spec.remove_set:
        copies = {ref: obj for ref, obj in copies.items() if metadata.sync_set_of(obj) == spec.sync_set}
        if not spec.clusters:
            yield (
                "clusters is an empty list, so no cluster was searched. Leave it out to mean the task's own."
            )
        elif not (copies or snapshot.cluster_failures or snapshot.destinations.unexpanded):
            yield no_copies_warning(spec, snapshot)
        if spared := sorted(spec.source_only_clusters - {""}):
            yield (
                f"Copies in {first_few(spared)} stay, as the rules only read there."
                " Without rules, they go too."
            )
    if spec.remove_set and not spec.rules and "" not in spec.clusters and is_fed_by_own_cluster(copies):
        yield (
            "The task's own cluster was not searched, though it is a source of these copies."
            " Add it to clusters."
        )


def is_fed_by_own_cluster(copies: Mapping[Ref, Obj]) -> bool:
    """Whether any of the copies has its source in the task's own cluster."""
    sources = (source for ref, obj in copies.items() for source in metadata.sources_of(ref, obj))
    return any(source != metadata.INLINE and not source.cluster for source in sources)


def unlisted_kinds(snapshot: Snapshot) -> Iterator[str]:
    if plurals := sorted(kind.plural for kind in snapshot.unlisted_kinds):
        yield f"Without the right to list {', '.join(plurals)}, consumers of those kinds are passed over."


def no_copies_warning(spec: Spec, of_every_set: Snapshot) -> str:
    where = "" if spec.allowed is None else " within allowed_namespaces"
    sets = sorted({metadata.sync_set_of(obj) for obj in of_every_set.inventory.values()} - {""})
    nearest_first = list(dict.fromkeys([*get_close_matches(spec.sync_set, sets), *sets]))
    others = f"The sets that exist: {first_few(nearest_first, shown=20)}." if sets else "No set has one."
    return f"No copy belongs to the sync set {spec.sync_set}{where}; check its name. {others}"


def _absent_rules_with_nothing_to_delete(spec: Spec, snapshot: Snapshot) -> list[str]:
    """A mistyped name would otherwise pass for a credential that is gone."""
    if spec.remove_set or not any(rule.absent for rule in spec.rules):
        return []
    return [
        f"{rule.field} ({rule.resource.kind} {rule.name})"
        for rule, refs in snapshot.destinations.by_rule().items()
        if rule.absent and all(snapshot.objects.get(ref) is None for ref in refs)
    ]


def _unmatched_everywhere(spec: Spec, snapshot: Snapshot) -> Iterator[str]:
    """A glob may be meant for one cluster of several, so only one that matches in none gets a warning."""
    clusters = snapshot.namespaces
    if not spec.remove_set:
        counts = Counter(
            (rule, text)
            for (rule, _cluster), parts in snapshot.destinations.unmatched.items()
            for text in dict.fromkeys(str(part) for part in parts if part.text)
        )
        yield from (
            text for (rule, text), count in counts.items() if count == len(clusters.keys() & rule.clusters)
        )
    if spec.allowed and clusters and all(known.complete for known in clusters.values()):
        sources = {source.namespace for rule in spec.rules for source in rule.objects}
        for pattern in (*sorted(spec.allowed.names), *spec.allowed.globs):
            if not (
                fnmatch.filter(sources, pattern)
                or any(known.matching(pattern) for known in clusters.values())
            ):
                yield f"allowed_namespaces ({quoted(pattern)})"
