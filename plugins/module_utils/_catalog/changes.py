"""Plans the write for one object: it sets the fields that we manage, and leaves the rest alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable, NamedTuple, Optional

from .._engine.change import (
    CREATED,
    DELETED,
    FAILED,
    SKIPPED,
    UNCHANGED,
    UPDATED,
    Change,
    changed_keys,
    decide,
)
from .._engine.ownership import (
    MANAGED_BY_LABEL,
    PREFIX,
    conflict,
    owner_labels,
    owning_module,
    refuse_foreign,
)
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, DEPLOYMENT, POD, Obj, Ref, annotations_of, is_terminating
from . import metadata
from .comparing import differing_paths, pruned
from .manifests import as_manifest
from .model import CATALOG_SOURCE, CLUSTER_CATALOG, OLM, SERVICE
from .snapshot import Registry

_MAX_PATHS = 10
_KEPT = "Not deleted, because"


class Wanted(NamedTuple):
    fields: Obj  # Top-level fields, compared whole. None removes one.
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    owner: Obj | None = None
    recreate: bool = False  # A field that cannot be updated differs.
    unwanted: tuple[str, ...] = ()  # Annotations that go, whoever set them.


Builder = Callable[[Optional[Obj]], Wanted]  # Takes the live object.


def refuse_unmanaged(ref: Ref, live: Obj | None, on_conflict: str) -> Change | None:
    """The failed or skipped change for an object that we may not write; None where we may."""
    if live is None or metadata.is_managed(live):
        return None
    if owning_module(live) == metadata.MODULE and on_conflict != "adopt":
        return conflict(
            ref, live, on_conflict, "Copied from one of ours; remove it, or set on_conflict to adopt or skip."
        )
    return refuse_foreign(ref, live, metadata.MODULE, on_conflict)


def _refuse_controlled(ref: Ref, live: Obj | None, on_conflict: str) -> Change | None:
    """Even an object that we made is someone else's once it has a controlling owner."""
    if on_conflict == "adopt" or not (controller := metadata.foreign_controller(live)):
        return None
    return conflict(
        ref,
        live,
        on_conflict,
        f"Controlled by {controller}; remove that owner, or set on_conflict to adopt or skip.",
    )


def refuse_removal(ref: Ref, live: Obj | None, on_conflict: str) -> Change | None:
    return refuse_unmanaged(ref, live, on_conflict) or _refuse_controlled(ref, live, on_conflict)


def ensure(
    ref: Ref,
    live: Obj | None,
    wanted: Wanted,
    on_conflict: str,
    *,
    stage: int = 0,
    needs: frozenset[Ref] = frozenset(),
) -> Change:
    if live and is_terminating(live):
        message = "It is being deleted; run again once it is gone."
        return Change(
            FAILED, ref, live, reason=olm_reason(ref) or Reason.REGISTRY_SERVER_ERROR, message=message
        )
    fields = {**(live or {}), **wanted.fields, "metadata": _metadata(ref, live, wanted)}
    after = {key: value for key, value in fields.items() if value is not None}
    # The whole answer shows what a webhook has made of a ConfigMap's data.
    common: Obj = {"stage": stage, "needs": needs, "whole_answer": True, "fails_as": olm_reason(ref)}
    if live is None:
        return Change(CREATED, ref, after=after, **common)
    if after == live:
        return Change(UNCHANGED, ref, live)
    keys = (
        changed_keys(live, after)
        if ref.resource == CONFIG_MAP
        else tuple(differing_paths(live, after))[:_MAX_PATHS]
    )
    reason = Reason.ADOPTED if metadata.is_managed(after) and not metadata.is_managed(live) else Reason.NONE
    update = Change(UPDATED, ref, live, after, reason, changed_keys=keys, recreate=wanted.recreate, **common)
    return _refuse_controlled(ref, live, on_conflict) or update


def _metadata(ref: Ref, live: Obj | None, wanted: Wanted) -> Obj:
    meta = {**(live["metadata"] if live else {}), "name": ref.name, "namespace": ref.namespace}
    given_before = metadata.json_annotation(live, metadata.MANIFEST_KEYS)
    for part, entries in (("labels", wanted.labels), ("annotations", wanted.annotations)):
        managed_keys = (*given_before.get(part, ()), *wanted.unwanted, MANAGED_BY_LABEL)
        others = {
            key: value
            for key, value in (meta.get(part) or {}).items()
            if not key.startswith(PREFIX) and key not in managed_keys
        }
        meta[part] = {**others, **entries}
    owner = wanted.owner
    if owner and all(reference["uid"] != owner["uid"] for reference in metadata.owners(live)):
        # A reference to an earlier CatalogSource of the same name would have the object collected.
        kept = [
            entry
            for entry in metadata.owners(live)
            if (entry["kind"], entry["name"]) != (owner["kind"], owner["name"])
        ]
        meta["ownerReferences"] = [*kept, owner]
    return {key: value for key, value in meta.items() if value not in ({}, "")}


def belongs_to_catalog(registry: Registry, obj: Obj) -> bool:
    """Whether we made it for this catalog, or OLM made it for a CatalogSource that we have taken over."""
    if metadata.is_managed(obj):
        return metadata.catalog_of(obj) in (registry.catalog.name, "")
    if metadata.CATALOG in annotations_of(obj):
        return False  # We made it, and another manager has since put its name on it.
    taken_over = registry.mode != OLM or metadata.is_managed(registry.source)
    return taken_over and metadata.is_owned_by(obj, registry.source) and not metadata.has_other_manager(obj)


def ensure_for_catalog(
    registry: Registry, ref: Ref, build: Builder, live: Obj | None, needs: frozenset[Ref] = frozenset()
) -> Change:
    """Like `ensure`, for one of a registry's objects. It gets the catalog's labels and owner."""
    catalog = registry.catalog
    if live and not belongs_to_catalog(registry, live):
        if other := metadata.catalog_of(live):
            return conflict(
                ref, live, registry.on_conflict, f"It serves the catalog {other}; rename one of the two."
            )
        if refusal := refuse_unmanaged(ref, live, registry.on_conflict):
            return refusal
    wanted = build(live)
    labels = {
        **wanted.labels,
        **owner_labels(metadata.MODULE),
        metadata.OLM_MANAGED: "true",
        metadata.CATALOG: catalog.name,
    }
    annotations = {**wanted.annotations, metadata.CATALOG: catalog.name}
    if not registry.namespace.has_crd and ref.resource in (DEPLOYMENT, SERVICE):
        annotations[metadata.MANIFEST] = metadata.encode(as_manifest(catalog))
    owner = owner_reference(catalog.ref, registry.source, controller=ref.resource == DEPLOYMENT)
    wanted = wanted._replace(labels=labels, annotations=annotations, owner=owner)
    return ensure(ref, live, wanted, registry.on_conflict, stage=1 if needs else 0, needs=needs)


def patch(
    ref: Ref,
    observed: Obj | None,
    patch_for: Callable[[Obj], Obj | None],
    *,
    bookkeeping: bool = True,
    **options: Any,
) -> Change:
    """Sends the merge patch that `patch_for` gives for the live object. None leaves the object alone."""

    def planner(live: Obj | None) -> Change:
        if not (body := patch_for(live) if live else None):
            return Change(UNCHANGED, ref, live, bookkeeping=bookkeeping)
        return Change(
            UPDATED, ref, live, patch=body, bookkeeping=bookkeeping, fails_as=olm_reason(ref), **options
        )

    return decide(planner, observed)


def annotate(ref: Ref, observed: Obj, annotations: dict[str, str]) -> Change:
    """Adds annotations to an object that we manage. The result does not list this as a change."""

    def patch_for(live: Obj) -> Obj | None:
        is_due = metadata.is_managed(live) and not annotations.items() <= annotations_of(live).items()
        return {"metadata": {"annotations": annotations}} if is_due else None

    return patch(ref, observed, patch_for, whole_answer=True)


def removal(ref: Ref, observed: Obj, may_delete: Callable[[Obj], bool], **order: Any) -> Change:
    """Deletes the object while `may_delete` allows. `order` has the change's stage, needs or bookkeeping."""

    def planner(live: Obj | None) -> Change:
        gone = live is None or is_terminating(live) or not may_delete(live)
        # For a pod or a CatalogSource, `may_delete` has already looked at the owner.
        if (
            not gone
            and ref.resource not in (POD, CATALOG_SOURCE)
            and (controller := metadata.foreign_controller(live))
        ):
            return Change(
                SKIPPED, ref, live, reason=Reason.CONFLICT, message=f"{_KEPT} {controller} controls it."
            )
        return Change(UNCHANGED if gone else DELETED, ref, live, fails_as=olm_reason(ref), **order)

    return decide(planner, observed)


def remove_manifest(ref: Ref, observed: Obj, on_conflict: str, **order: Any) -> Change:
    """Deletes a CatalogSource or a ClusterCatalog, unless someone else has taken it since it was read."""
    return removal(ref, observed, lambda live: not refuse_removal(ref, live, on_conflict), **order)


def olm_reason(ref: Ref) -> Reason:
    """The reason that OLM gives when it cannot write an object of this kind. catalogd has none."""
    special = {CONFIG_MAP: Reason.CONFIG_MAP_ERROR, CLUSTER_CATALOG: Reason.NONE}
    return special.get(ref.resource, Reason.REGISTRY_SERVER_ERROR)


def is_obstacle(change: Change) -> bool:
    """Whether this stops the work on its catalog. A leftover that `removal` has kept does not."""
    return change.action in (FAILED, SKIPPED) and not is_kept(change)


def is_kept(change: Change) -> bool:
    return change.action == SKIPPED and change.message.startswith(_KEPT)


def owner_reference(ref: Ref, owner: Obj | None, *, controller: bool = False) -> Obj | None:
    """None for an owner that does not exist, as in check mode."""
    if not metadata.uid_of(owner):
        return None
    return {
        "apiVersion": ref.resource.api_version,
        "kind": ref.resource.kind,
        "name": ref.name,
        "uid": metadata.uid_of(owner),
        "controller": controller,
        "blockOwnerDeletion": False,  # True would need more rights.
    }


def manifest_metadata(
    ref: Ref, labels: Mapping[str, str], annotations: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """A manifest's labels and annotations, with ours added.

    Its keys are recorded, so that a key that is removed from the manifest is removed from the object too.
    """
    ours = {metadata.PLACE: metadata.place(ref.namespace, ref.name)}
    if keys := pruned({"labels": sorted(labels), "annotations": sorted(annotations)}):
        ours[metadata.MANIFEST_KEYS] = metadata.encode(keys)
    return {**labels, **owner_labels(metadata.MODULE)}, {**annotations, **ours}
