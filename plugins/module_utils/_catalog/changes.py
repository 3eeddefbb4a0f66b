"""Plans the write for one object: it sets the fields that we manage, and leaves the rest alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Callable, NamedTuple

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
from .._engine.ownership import MANAGED_BY_LABEL, PREFIX, conflict, owning_module, refuse_foreign
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, POD, Obj, Ref, annotations_of, is_terminating
from . import metadata
from .comparing import differing_paths, pruned
from .model import CATALOG_SOURCE

_MAX_PATHS = 10
_KEPT = "Not deleted, because"


class Wanted(NamedTuple):
    fields: Obj  # Top-level fields, compared whole. None removes one.
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    owner: Obj | None = None
    recreate: bool = False  # A field that cannot be updated differs.
    unwanted: tuple[str, ...] = ()  # Annotations that go, whoever set them.


def refuse_unmanaged(ref: Ref, live: Obj | None, on_conflict: str) -> Change | None:
    """The failed or skipped change for an object that we may not write; None where we may."""
    if live is None or metadata.is_managed(live):
        return None
    if owning_module(live) == metadata.MODULE and on_conflict != "adopt":
        return conflict(
            ref, live, on_conflict, "Copied from one of ours; remove it, or set on_conflict to adopt or skip."
        )
    return refuse_foreign(ref, live, metadata.MODULE, on_conflict)


def refuse_controlled(ref: Ref, live: Obj | None, on_conflict: str) -> Change | None:
    """Even an object that we made is someone else's once it has a controlling owner."""
    if on_conflict == "adopt" or not (controller := metadata.foreign_controller(live)):
        return None
    return conflict(
        ref,
        live,
        on_conflict,
        f"Controlled by {controller}; remove that owner, or set on_conflict to adopt or skip.",
    )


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
        return Change(FAILED, ref, live, reason=_olm_reason(ref), message=message)
    fields = {**(live or {}), **wanted.fields, "metadata": _metadata(ref, live, wanted)}
    after = {key: value for key, value in fields.items() if value is not None}
    # The whole answer shows what a webhook has made of a ConfigMap's data.
    common: Obj = {"stage": stage, "needs": needs, "whole_answer": True}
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
    return refuse_controlled(ref, live, on_conflict) or update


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


def annotate(ref: Ref, observed: Obj, annotations: dict[str, str]) -> Change:
    """Adds annotations to an object that we manage. The result does not list this as a change."""

    def planner(live: Obj | None) -> Change:
        if not metadata.is_managed(live) or annotations.items() <= annotations_of(live).items():
            return Change(UNCHANGED, ref, live, bookkeeping=True)
        return Change(
            UPDATED,
            ref,
            live,
            patch={"metadata": {"annotations": annotations}},
            bookkeeping=True,
            whole_answer=True,
        )

    return decide(planner, observed)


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
        return Change(UNCHANGED if gone else DELETED, ref, live, **order)

    return decide(planner, observed)


def with_olm_reason(change: Change) -> Change:
    """The change, set to fail with OLM's reason for its kind, also after it has been planned again."""
    if not change.writes:
        return change
    planner = change.replan
    replan = (lambda live: with_olm_reason(planner(live))) if planner else None
    return replace(change, fails_as=_olm_reason(change.ref), replan=replan)


def _olm_reason(ref: Ref) -> Reason:
    return Reason.CONFIG_MAP_ERROR if ref.resource == CONFIG_MAP else Reason.REGISTRY_SERVER_ERROR


def is_obstacle(change: Change) -> bool:
    """Whether this stops the work on its catalog. A leftover that `removal` has kept does not."""
    return change.action in (FAILED, SKIPPED) and not is_kept(change)


def is_kept(change: Change) -> bool:
    return change.action == SKIPPED and change.message.startswith(_KEPT)


def owner_reference(resource_ref: Ref, owner: Obj | None, *, controller: bool = False) -> Obj | None:
    """None for an owner that does not exist, as in check mode. blockOwnerDeletion would need more rights."""
    if not metadata.uid_of(owner):
        return None
    resource = resource_ref.resource
    identity = {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "name": resource_ref.name,
        "uid": metadata.uid_of(owner),
    }
    return {**identity, "controller": controller, "blockOwnerDeletion": False}


def manifest_keys(labels: Mapping[str, str], annotations: Mapping[str, str]) -> dict[str, str]:
    """Records the manifest's keys, so that a key that is removed from it is removed from the object too."""
    keys = pruned({"labels": sorted(labels), "annotations": sorted(annotations)})
    return {metadata.MANIFEST_KEYS: metadata.encode(keys)} if keys else {}
