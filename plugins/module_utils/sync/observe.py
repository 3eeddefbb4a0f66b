"""Reads all that the plan needs, each cluster beside the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Callable

from ..engine.parallel import attempt, parallel, together
from ..kube.client import Client
from ..kube.errors import Failure
from ..kube.resources import NAMESPACE, Obj, Ref
from .copy_reader import FEW, CopyReader
from .namespaces import Namespaces
from .rules import Request
from .targets import Targets, expand

# This many sources are read first, to learn whether sources can be read at all and how large they are.
_SAMPLE = 4


@dataclass
class Observed:
    # Sources and destinations. None means that the server said it does not exist.
    objects: dict[Ref, Obj | Failure | None] = field(default_factory=dict, repr=False)
    namespaces: dict[str, Namespaces] = field(default_factory=dict)
    targets: Targets = field(default_factory=Targets)
    # The set's copies, wanted or not. Read only for pruning.
    inventory: dict[Ref, Obj] = field(default_factory=dict, repr=False)
    # Clusters whose namespaces or inventory could not be read.
    cluster_failures: dict[str, Failure] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # Sources that were read last, and so need no second read before a write.
    read_after_copies: set[Ref] = field(default_factory=set)


def observe(request: Request, client_for: Callable[[str], Client], *, every_set: bool = False) -> Observed:
    observed = Observed()
    sources = [] if request.remove_set else list({rule.reads: None for rule in request.rules if rule.reads})
    jobs: list[Callable[[], None]] = [partial(_read_namespaces, observed, request, client_for(c), c) for c in request.clusters]
    jobs.append(lambda: observed.objects.update(read_objects(sources[:_SAMPLE], client_for)))
    together(*jobs)

    observed.targets = expand(request, observed.namespaces)
    observed.read_after_copies = _may_wait(sources[_SAMPLE:], observed)
    observed.objects.update(read_objects([ref for ref in sources[_SAMPLE:] if ref not in observed.read_after_copies], client_for))
    readers = {
        cluster: CopyReader(request, client_for(cluster), cluster, None if every_set else request.sync_set)
        for cluster in observed.namespaces
    }
    for ref, rule in observed.targets.rule_for.items():
        namespaces = observed.namespaces[ref.cluster]
        if namespaces.exists(ref.namespace):
            source = observed.objects.get(rule.reads) if rule.reads else None
            wanted = not (request.remove_set or namespaces.is_terminating(ref.namespace) or ref in observed.objects)
            if wanted and isinstance(source, Failure):
                # Nothing can be done here, and a server that refuses the source is likely to refuse each copy too.
                observed.objects[ref], wanted = source, False
            readers[ref.cluster].expect(ref, source if isinstance(source, dict) else None, read=wanted)
    parallel(CopyReader.read, readers.values(), len(readers))
    observed.objects.update(read_objects(sorted(observed.read_after_copies), client_for))
    for cluster, reader in readers.items():
        observed.objects.update(reader.objects)
        observed.inventory.update(reader.inventory)
        observed.warnings += reader.warnings
        if reader.inventory_failure:
            observed.cluster_failures[cluster] = reader.inventory_failure
    return observed


def _may_wait(sources: list[Ref], observed: Observed) -> set[Ref]:
    """The sources that can be read after their copies. With many rules, that saves reading each of them twice."""
    if any(isinstance(found, Failure) for found in observed.objects.values()):
        return set()
    rule_for = observed.targets.rule_for
    copies = Counter(rule.reads for rule in rule_for.values())
    # The size of a source with many copies sets the page size of their list. A link of a chain is a copy itself.
    links = {rule_for[rule.reads].reads for rule in rule_for.values() if rule.reads in rule_for}
    return {ref for ref in sources if copies[ref] <= FEW // 2 and ref not in rule_for and ref not in links}


def read_objects(refs: Iterable[Ref], client_for: Callable[[str], Client]) -> dict[Ref, Obj | Failure | None]:
    by_cluster: dict[str, list[Ref]] = {}
    for ref in refs:
        by_cluster.setdefault(ref.cluster, []).append(ref)

    def read_cluster(cluster: str) -> list[tuple[Ref, Obj | Failure | None]]:
        client = client_for(cluster)
        return parallel(
            lambda ref: (ref, attempt(lambda: client.get(ref, fresh=True))), by_cluster[cluster], client.connection.concurrency
        )

    return {ref: found for pairs in parallel(read_cluster, by_cluster, len(by_cluster)) for ref, found in pairs}


def _read_namespaces(observed: Observed, request: Request, client: Client, cluster: str) -> None:
    selections = {rule.selection for rule in request.rules if cluster in rule.clusters}
    names = {name for selection in selections for name in selection.names}
    open_ended = any(selection.namespaces is None or selection.namespaces.globs for selection in selections)
    if open_ended and request.allowed_names is not None:
        names, open_ended = set(request.allowed_names), False

    unlisted = None
    if open_ended or len(names) > FEW:
        listed = attempt(lambda: client.list(NAMESPACE, metadata_only=True, fresh=True, keep=_essentials))
        if not isinstance(listed, Failure):
            observed.namespaces[cluster] = Namespaces({item["metadata"]["name"]: item for item in listed}, complete=True)
            return
        if listed.reason != "Forbidden":
            observed.cluster_failures[cluster] = listed
            return
        unlisted = listed if open_ended else None
    refs = [Ref(NAMESPACE, "", name, cluster) for name in sorted(names)]
    found = _read_by_name(client, refs, needs_labels=any(selection.selector for selection in selections))
    for item in found.values():
        if isinstance(item, Failure) and item.reason != "Forbidden":
            observed.cluster_failures[cluster] = item
            return
    observed.namespaces[cluster] = Namespaces({ref.name: item for ref, item in found.items() if item is not None}, unlisted)


def _read_by_name(client: Client, namespaces: list[Ref], *, needs_labels: bool) -> dict[Ref, Obj | Failure | None]:
    """An identity that may read none of the first few is not made to ask for each of the rest."""
    found = read_objects(namespaces[:FEW], lambda _cluster: client)
    refusals = [item for item in found.values() if isinstance(item, Failure) and item.reason == "Forbidden"]
    if len(refusals) == FEW and not needs_labels:
        return {**dict.fromkeys(namespaces, refusals[0]), **found}
    return {**found, **read_objects(namespaces[FEW:], lambda _cluster: client)}


def _essentials(namespace: Obj) -> Obj:
    metadata = namespace["metadata"]
    return {"metadata": {key: metadata[key] for key in ("name", "labels", "deletionTimestamp") if key in metadata}}
