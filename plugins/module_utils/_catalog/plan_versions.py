"""Decides which version our pod runs and which ones stay stored. A restarted pod must serve the same.

Content is stored in ConfigMaps that are named by its digest. An image's tag is pinned to its digest, which
only a node can tell, because the node has the secrets and the mirrors. So a catalog's first pod starts with
the tag, and is replaced once it serves. After that, a poll or the trial of a new image gives the digest.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from .._engine.change import UPDATED, Change, decide
from .._engine.pods import is_leaving, seconds_since
from .._kube.resources import CONFIG_MAP, Obj, Ref, annotations_of
from . import metadata
from .changes import Wanted, ensure_for_catalog, removal
from .model import IMAGE
from .packages import as_text
from .rollout import (
    catalog_image,
    content_in,
    image_id,
    reads_users_config_map,
    source_type_of,
    version_in,
    was_edited,
)
from .snapshot import Registry
from .step import Context
from .versions import Version, digest_of, part_ref

# Without a CatalogSource, nothing names a new version until its Deployment is written. So a run without
# manifests does not delete a version younger than this, which another run may be about to use.
UNCLAIMED_SECONDS = 600


def stored_pin(registry: Registry) -> str:
    """The digest that the Deployment has for the catalog's tag; empty if it has none."""
    tag, _, digest = annotations_of(registry.template).get(metadata.PINNED, "").partition("@")
    return digest if tag == registry.catalog.spec.get("image") else ""


def wanted_pin(registry: Registry) -> str:
    """Empty for an image that is given by digest, or whose digest is not known yet."""
    image, template = registry.catalog.spec.get("image", ""), registry.template
    if registry.catalog.source_type != IMAGE or "@" in image or template is None:
        return ""
    if known := registry.pulled.partition("@")[2] or stored_pin(registry):
        return known
    if catalog_image(template) != image or not registry.rollout.serving or was_edited(registry.rollout):
        return ""
    return image_id(registry.rollout.pod).partition("@")[2]


def awaits_pin(registry: Registry) -> bool:
    return registry.runs_here and wanted_pin(registry) != stored_pin(registry)


def earlier_versions(registry: Registry, wanted: str | None) -> list[str]:
    """The targets of a rollback once `wanted` is rolled out, oldest first: digests of content, or images.

    A version that failed while an older one served is left out, and so is one that was rolled back.
    With None for `wanted`, the Deployment's own version stays the wanted one.
    """
    template, kind = registry.template, registry.catalog.source_type
    if template is None or source_type_of(template) != kind:
        return []
    history = annotations_of(registry.deployment).get(metadata.HISTORY, "").split()
    current = version_in(template)
    has_failed = not registry.rollout.serving and bool(registry.rollout.old_running)
    is_immutable = "@" in current if kind == IMAGE else not reads_users_config_map(template)
    if wanted is not None and is_immutable and not (has_failed or registry.rolls_back):
        history = [*(one for one in history if one != current), current]
    # Even with keep_versions at 1, the last good version is needed until the wanted one serves.
    return [one for one in history if one != wanted][-max(1, registry.settings.keep_versions - 1) :]


def store_version(registry: Registry) -> list[Change]:
    if not (version := registry.version):
        return []
    return [
        decide(partial(_store_part, registry, version, number), registry.namespace.get(ref))
        for number, ref in enumerate(version.refs(registry.catalog))
    ]


def _store_part(registry: Registry, version: Version, number: int, live: Obj | None) -> Change:
    """`live` may be metadata alone, so a part is patched or made anew."""
    labels, annotations = {metadata.VERSION: version.digest}, {metadata.PACKING: version.annotation}
    intact = digest_of(live) == version.digest and annotations.items() <= annotations_of(live).items()
    writes_data = bool(version.payloads) and not intact
    fields = (
        {"data": None, "binaryData": None, **version.payloads[number], "immutable": True}
        if writes_data
        else {}
    )
    ref = part_ref(registry.catalog, version.digest, number)
    wanted = Wanted(fields, labels, annotations, recreate=writes_data)
    change = replace(ensure_for_catalog(registry, ref, lambda _live: wanted, live), whole_answer=False)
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


def awaits_old_readers(at: Context, registry: Registry) -> bool:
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
    return [(content_in(pod), reader) for pod, reader in holders]


def remove_part(part: Obj, **order: Any) -> Change:
    return removal(Ref.of(CONFIG_MAP, part), part, lambda live: bool(digest_of(live)), **order)
