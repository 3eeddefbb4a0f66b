"""What has been read from the clusters: all that the planners know."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._engine.read import Found
from .._kube.errors import Failure
from .._kube.resources import Obj, Ref, Resource
from .destinations import Destinations, Place
from .namespaces import Namespaces
from .records import Record


@dataclass
class Snapshot:
    now: float = 0.0  # When it was read, in seconds since the epoch. Certificates are judged by it.
    objects: dict[Ref, Found] = field(default_factory=dict, repr=False)  # Sources and destinations.
    namespaces: dict[str, Namespaces] = field(default_factory=dict)
    destinations: Destinations = field(default_factory=Destinations)
    # The set's copies, wanted or not. Read only for pruning.
    inventory: dict[Ref, Obj] = field(default_factory=dict, repr=False)
    # Clusters whose namespaces or inventory could not be read.
    cluster_failures: dict[str, Failure] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The workloads that use each copy. Read only for copies that may restart them.
    consumers: dict[Ref, dict[Ref, Obj] | Failure] = field(default_factory=dict, repr=False)
    unlisted_kinds: set[Resource] = field(default_factory=set)  # Optional workloads that we may not list.
    # A rollout's records, by copy and state.
    records: dict[tuple[Ref, str], Record] = field(default_factory=dict)
    unread_records: dict[Place, Failure] = field(default_factory=dict)
    listed_records: list[Record] = field(default_factory=list)  # Those that came with the inventory.


def merge_snapshots(parts: Sequence[Snapshot]) -> Snapshot:
    """One snapshot from those of different clusters. A source that any of them failed to read is unread."""
    whole = Snapshot(max((part.now for part in parts), default=0.0))
    for part in parts:
        unread = {ref: found for ref in part.objects if isinstance(found := whole.objects.get(ref), Failure)}
        whole.objects.update({**part.objects, **unread})
        whole.namespaces.update(part.namespaces)
        whole.inventory.update(part.inventory)
        whole.cluster_failures.update(part.cluster_failures)
        whole.records.update(part.records)
        whole.unread_records.update(part.unread_records)
        whole.warnings += part.warnings
        for name in ("rule_for", "depth", "unexpanded", "unmatched", "withheld"):
            getattr(whole.destinations, name).update(getattr(part.destinations, name))
    whole.destinations.rules = list({rule: None for part in parts for rule in part.destinations.rules})
    return whole
