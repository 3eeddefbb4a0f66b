"""Decides the one write that gives an object the fields we manage, and leaves the rest of it alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable, NamedTuple

from ...engine.change import CREATED, DELETED, FAILED, SKIPPED, UNCHANGED, UPDATED, Change, decide
from ...engine.content import changed_keys
from ...engine.ownership import MANAGED_BY_LABEL, PREFIX, conflict, owning_module, refuse_foreign
from ...kube.resources import CONFIG_MAP, POD, Obj, Ref, annotations_of, is_terminating
from .. import marks
from ..comparing import differing_paths
from ..model import CATALOG_SOURCE, REGISTRY_SERVER_ERROR

_MAX_PATHS = 10
_KEPT = "Not deleted, because"


class Wanted(NamedTuple):
    fields: Obj  # Top-level fields, compared whole. None removes one.
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    owner: Obj | None = None
    recreate: bool = False  # A field that cannot be updated differs.
    unwanted: tuple[str, ...] = ()  # Annotations that go, whoever set them.


def refuse_unmarked(ref: Ref, live: Obj | None, on_conflict: str) -> Change | None:
    """The failed or skipped change for an object that we may not write; None where we may."""
    if live is None or marks.is_marked(live):
        return None
    if owning_module(live) == marks.MODULE and on_conflict != "adopt":
        return conflict(ref, live, on_conflict, "Copied from one of ours; remove it, or set on_conflict to adopt or skip.")
    return refuse_foreign(ref, live, marks.MODULE, on_conflict)


def refuse_controlled(ref: Ref, live: Obj | None, on_conflict: str) -> Change | None:
    """Even an object that we made is someone else's once it has a controlling owner."""
    if on_conflict == "adopt" or not (controller := marks.foreign_controller(live)):
        return None
    return conflict(
        ref, live, on_conflict, f"Controlled by {controller}; remove that owner, or set on_conflict to adopt or skip."
    )


def converge(
    ref: Ref, live: Obj | None, wanted: Wanted, on_conflict: str, *, stage: int = 0, needs: frozenset[Ref] = frozenset()
) -> Change:
    if live and is_terminating(live):
        return Change(FAILED, ref, live, reason=REGISTRY_SERVER_ERROR, message="It is being deleted; run again once it is gone.")
    fields = {**(live or {}), **wanted.fields, "metadata": _metadata(ref, live, wanted)}
    after = {key: value for key, value in fields.items() if value is not None}
    # The whole answer shows what a webhook has made of a ConfigMap's data.
    common: Obj = {"stage": stage, "needs": needs, "whole_answer": True}
    if live is None:
        return Change(CREATED, ref, after=after, **common)
    if after == live:
        return Change(UNCHANGED, ref, live)
    keys = changed_keys(live, after) if ref.resource == CONFIG_MAP else tuple(differing_paths(live, after))[:_MAX_PATHS]
    reason = "Adopted" if marks.is_marked(after) and not marks.is_marked(live) else ""
    update = Change(UPDATED, ref, live, after, reason, changed_keys=keys, recreate=wanted.recreate, **common)
    return refuse_controlled(ref, live, on_conflict) or update


def _metadata(ref: Ref, live: Obj | None, wanted: Wanted) -> Obj:
    metadata = {**(live["metadata"] if live else {}), "name": ref.name, "namespace": ref.namespace}
    given_before = marks.recalled(live, marks.MANIFEST_KEYS)
    for part, entries in (("labels", wanted.labels), ("annotations", wanted.annotations)):
        ours = (*given_before.get(part, ()), *wanted.unwanted, MANAGED_BY_LABEL)
        others = {
            key: value for key, value in (metadata.get(part) or {}).items() if not key.startswith(PREFIX) and key not in ours
        }
        metadata[part] = {**others, **entries}
    owner = wanted.owner
    if owner and all(reference["uid"] != owner["uid"] for reference in marks.owners(live)):
        # A reference to an earlier CatalogSource of the same name would have the object collected.
        kept = [entry for entry in marks.owners(live) if (entry["kind"], entry["name"]) != (owner["kind"], owner["name"])]
        metadata["ownerReferences"] = [*kept, owner]
    return {key: value for key, value in metadata.items() if value != {}}


def annotate(ref: Ref, observed: Obj, annotations: dict[str, str]) -> Change:
    """Bookkeeping on an object of ours."""

    def planner(live: Obj | None) -> Change:
        if not marks.is_marked(live) or annotations.items() <= annotations_of(live).items():
            return Change(UNCHANGED, ref, live, bookkeeping=True)
        return Change(UPDATED, ref, live, patch={"metadata": {"annotations": annotations}}, bookkeeping=True, whole_answer=True)

    return decide(planner, observed)


def removal(ref: Ref, observed: Obj, is_ours: Callable[[Obj], bool], **order: Any) -> Change:
    """Deletes the object for as long as it is ours. `order` holds the change's stage, needs or bookkeeping."""

    def planner(live: Obj | None) -> Change:
        gone = live is None or is_terminating(live) or not is_ours(live)
        # We judge a pod by its owner, and a CatalogSource by `on_conflict`.
        if not gone and ref.resource not in (POD, CATALOG_SOURCE) and (controller := marks.foreign_controller(live)):
            return Change(SKIPPED, ref, live, reason="Conflict", message=f"{_KEPT} {controller} controls it.")
        return Change(UNCHANGED if gone else DELETED, ref, live, **order)

    return decide(planner, observed)


def is_obstacle(change: Change) -> bool:
    """Whether the catalog cannot go on. An object that it does not need, and that `removal` has kept, is no obstacle."""
    return change.action in (FAILED, SKIPPED) and not is_kept(change)


def is_kept(change: Change) -> bool:
    return change.action == SKIPPED and change.message.startswith(_KEPT)


def owner_reference(resource_ref: Ref, owner: Obj | None, *, controller: bool = False) -> Obj | None:
    """None for an owner that does not exist, as in check mode. Blocking its deletion would take more rights."""
    if not marks.uid_of(owner):
        return None
    resource = resource_ref.resource
    identity = {"apiVersion": resource.api_version, "kind": resource.kind, "name": resource_ref.name, "uid": marks.uid_of(owner)}
    return {**identity, "controller": controller, "blockOwnerDeletion": False}
