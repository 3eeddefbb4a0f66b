"""Plans the ConfigMaps that hold a catalog's versions: the wanted one is stored, and old ones are removed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable

from .._engine.change import UPDATED, Change
from .._engine.pods import is_leaving, seconds_since
from .._kube.resources import CONFIG_MAP, Obj, Ref, annotations_of
from . import metadata
from .changes import Wanted, removal
from .packages import as_text
from .rollout import earlier_versions
from .snapshot import Registry
from .step import Context
from .versions import Version, digest_of

# Without a CatalogSource, nothing names a new version until its Deployment is written. A run that only
# repairs leaves the run that stores it this much time.
UNCLAIMED_SECONDS = 600


def store_part(registry: Registry, number: int, ensure: Callable[..., Change], live: Obj | None) -> Change:
    """`ensure` plans a registry's object. `live` may be metadata alone, so a part is patched or made anew."""
    version = registry.version or Version("")
    intact = (
        digest_of(live) == version.digest and annotations_of(live).get(metadata.PACKING) == version.annotation
    )
    writes_data = bool(version.payloads) and not intact
    fields = (
        {"data": None, "binaryData": None, **version.payloads[number], "immutable": True}
        if writes_data
        else {}
    )
    labels, annotations = {metadata.VERSION: version.digest}, {metadata.PACKING: version.annotation}
    change = ensure(lambda _live: Wanted(fields, labels, annotations, recreate=writes_data), live)
    change = replace(change, whole_answer=False)
    if change.action == UPDATED and change.after and not writes_data:
        meta = change.after["metadata"]
        kept = {key: meta[key] for key in ("labels", "annotations", "ownerReferences") if key in meta}
        gone = {key: None for key in annotations_of(live) if key not in meta["annotations"]}
        return replace(change, patch={"metadata": {**kept, "annotations": {**gone, **meta["annotations"]}}})
    # --diff never shows the content itself.
    change = replace(change, diff=("", ""))
    return change if number else with_packages_diff(registry, change)


def with_packages_diff(registry: Registry, change: Change) -> Change:
    """The change, shown by --diff as the channel heads before and after, if those differ."""
    before, after = map(as_text, registry.update or ({}, {})) if change.writes else ("", "")
    return change if before == after else replace(change, diff=(before, after))


def old_versions(at: Context, registry: Registry) -> tuple[list[Obj], list[Obj]]:
    """The parts beyond keep_versions: those that can go now, and those that a pod may still need."""
    if at.spec.checking or not registry.runs_here:
        return [], []
    history = earlier_versions(registry, registry.content_digest)
    kept = {registry.content_digest, *history[::-1][: registry.settings.keep_versions - 1]}
    needed = {digest for digest, _reader in _readers(registry)}
    only_repairs = not (registry.namespace.has_crd or at.spec.has_manifests or at.spec.rollback)
    unused: list[Obj] = []
    in_use: list[Obj] = []
    for part in registry.stored_parts:
        digest, age = digest_of(part), seconds_since(part["metadata"].get("creationTimestamp"), at.now)
        if not (digest in kept or (only_repairs and age < UNCLAIMED_SECONDS)):
            (in_use if digest in needed else unused).append(part)
    return unused, in_use


def is_releasing(at: Context, registry: Registry) -> bool:
    """Whether a version that is due for removal is needed by something that Kubernetes is about to remove.

    The old ReplicaSet and its pod go one after the other, and either list may show that late. A pod that
    has no owner stays, so it is not waited for.
    """
    _unused, in_use = old_versions(at, registry)
    staying = {digest for digest, reader in _readers(registry) if not metadata.owners(reader)}
    return any(digest_of(part) not in staying for part in in_use)


def _readers(registry: Registry) -> list[tuple[str, Obj]]:
    """Pairs of a version and a ReplicaSet or pod that may still start a server for it."""
    holders = [(one["spec"]["template"], one) for one in registry.replica_sets if one["spec"].get("replicas")]
    holders += [(pod, pod) for pod in registry.pods if not is_leaving(pod)]
    return [(annotations_of(pod).get(metadata.CONTENT, ""), reader) for pod, reader in holders]


def remove_part(part: Obj, **order: Any) -> Change:
    return removal(Ref.of(CONFIG_MAP, part), part, lambda live: bool(digest_of(live)), **order)
