"""Decides the one write that gives an object the fields we manage, and leaves the rest of it alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Callable

from ..engine.change import CREATED, DELETED, FAILED, UNCHANGED, UPDATED, Change, decide
from ..engine.content import changed_keys
from ..engine.ownership import MANAGED_BY_LABEL, PREFIX, conflict, owning_module, refuse_foreign
from ..kube.resources import CONFIG_MAP, Obj, Ref, annotations_of, is_terminating
from . import marks
from .model import REGISTRY_SERVER_ERROR

_MAX_PATHS = 10


@dataclass(frozen=True)
class Wanted:
    fields: Obj  # Top-level fields, compared whole. None removes one.
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    owner: Obj | None = None
    recreate: bool = False  # A field that cannot be updated differs.


def refuse_unmarked(ref: Ref, live: Obj | None, on_conflict: str) -> Change | None:
    """The failed or skipped change for an object that we may not write; None where we may."""
    if live is None or marks.is_marked(live):
        return None
    if owning_module(live) == marks.MODULE and on_conflict != "adopt":
        return conflict(ref, live, on_conflict, "Copied from one of ours; remove it, or set on_conflict to adopt or skip.")
    return refuse_foreign(ref, live, marks.MODULE, on_conflict)


def converge(ref: Ref, live: Obj | None, wanted: Wanted, *, stage: int = 0, needs: frozenset[Ref] = frozenset()) -> Change:
    if live and is_terminating(live):
        return Change(FAILED, ref, live, reason=REGISTRY_SERVER_ERROR, message="It is being deleted; run again once it is gone.")
    fields = {**(live or {}), **wanted.fields, "metadata": _metadata(ref, live, wanted)}
    after = {key: value for key, value in fields.items() if value is not None}
    if live is None:
        return Change(CREATED, ref, after=after, stage=stage, needs=needs)
    if after == live:
        return Change(UNCHANGED, ref, live)
    keys = changed_keys(live, after) if ref.resource == CONFIG_MAP else tuple(_differences(live, after, ""))[:_MAX_PATHS]
    return Change(UPDATED, ref, live, after, changed_keys=keys, recreate=wanted.recreate, stage=stage, needs=needs)


def _metadata(ref: Ref, live: Obj | None, wanted: Wanted) -> Obj:
    metadata = {**(live["metadata"] if live else {}), "name": ref.name, "namespace": ref.namespace}
    given_before = marks.recalled(live, marks.MANIFEST_KEYS)
    for part, entries in (("labels", wanted.labels), ("annotations", wanted.annotations)):
        ours = (*given_before.get(part, ()), MANAGED_BY_LABEL)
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


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new)):
            yield from _differences(pair[0], pair[1], f"{path}[{index}]")
    elif old != new and (old or new):
        yield path


def pruned(value: Any) -> Any:
    """Without empty fields, which the API server adds and drops as it likes."""
    if isinstance(value, list):
        return [pruned(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        inner = pruned(item) if isinstance(item, (dict, list)) else item
        if inner or inner == 0:
            kept[key] = inner
    return kept


def admitted_spec(spec: Obj, live: Obj | None) -> tuple[Obj, dict[str, str]]:
    """The spec to want, and the annotations that go with it: the stored one, if it is what admission made of `spec`."""
    note = annotations_of(live).get(marks.ADMITTED)
    if live and note and note == _admission(spec, live["spec"]):
        return live["spec"], {marks.ADMITTED: note}
    return spec, {}


def note_admission(outcome: Change) -> Change | None:
    """Records that a webhook rewrote the spec we sent, which would otherwise look like drift for ever."""
    sent, stored = (outcome.after or {}).get("spec"), outcome.stored
    if not (outcome.writes and sent and stored) or pruned(sent) == pruned(stored["spec"]):
        return None
    return annotate(outcome.ref, stored, {marks.ADMITTED: _admission(sent, stored["spec"])})


def _admission(sent: Obj, stored: Obj) -> str:
    return f"{marks.digest(pruned(sent))}/{marks.digest(pruned(stored))}"


def annotate(ref: Ref, observed: Obj, annotations: dict[str, str]) -> Change:
    """Bookkeeping on an object of ours."""

    def planner(live: Obj | None) -> Change:
        if not marks.is_marked(live) or annotations.items() <= annotations_of(live).items():
            return Change(UNCHANGED, ref, live, bookkeeping=True)
        return Change(UPDATED, ref, live, patch={"metadata": {"annotations": annotations}}, bookkeeping=True)

    return decide(planner, observed)


def removal(ref: Ref, observed: Obj, is_ours: Callable[[Obj], bool], **order: Any) -> Change:
    """Deletes the object for as long as it is ours. `order` holds the change's stage, needs or bookkeeping."""

    def planner(live: Obj | None) -> Change:
        gone = live is None or is_terminating(live) or not is_ours(live)
        return Change(UNCHANGED if gone else DELETED, ref, live, **order)

    return decide(planner, observed)


def owner_reference(resource_ref: Ref, owner: Obj | None, *, controller: bool = False) -> Obj | None:
    """None for an owner that does not exist, as in check mode. Blocking its deletion would take more rights."""
    if not marks.uid_of(owner):
        return None
    resource = resource_ref.resource
    identity = {"apiVersion": resource.api_version, "kind": resource.kind, "name": resource_ref.name, "uid": marks.uid_of(owner)}
    return {**identity, "controller": controller, "blockOwnerDeletion": False}


def manifest_keys(labels: Mapping[str, str], annotations: Mapping[str, str]) -> dict[str, str]:
    """The annotation through which a label or annotation that leaves the manifest also leaves the object."""
    keys = pruned({"labels": sorted(labels), "annotations": sorted(annotations)})
    return {marks.MANIFEST_KEYS: marks.encode(keys)} if keys else {}


def carried(live: Obj | None, *annotations: str) -> dict[str, str]:
    return {key: value for key, value in annotations_of(live).items() if key in annotations}
