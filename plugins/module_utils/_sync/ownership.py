"""Whether a rule may write or delete the object at its destination. Each answer starts a sentence."""

from __future__ import annotations

from .._engine.change import DATA_FIELDS, changed_keys
from .._engine.names import first_few
from .._engine.ownership import controller_of, owner_of, owning_module
from .._kube.resources import Obj, Ref, annotations_of
from . import metadata
from .payload import Payload
from .spec import Rule


def why_not_writable(ref: Ref, found: Obj, sync_set: str, rule: Rule, payload: Payload | None = None) -> str:
    """Empty if the rule may update the object without adopting it."""
    if not metadata.is_copy(ref, found) and (owner := owner_of(found)):
        return f"Managed by {owner}"
    if owning_module(found) != metadata.MODULE:
        return "Not created by us"
    if metadata.is_clone(ref, found):
        return "Cloned from a copy by someone else"
    if its_set := metadata.sync_set_of(found):
        return "" if its_set == sync_set else f"Belongs to the sync set {its_set}"
    source = metadata.source_of(ref, found)
    if source is None or source == rule.source or (payload and _may_be_same_source(found, source, payload)):
        return ""
    if rule.source is None:
        return (
            f"A copy of {source} outside this task's sync_set, and the rule does not name that source"
            if sync_set
            else ""
        )
    return f"A copy of another source, {source}, and not in this task's sync_set"


def why_not_deletable(ref: Ref, found: Obj, sync_set: str, rule: Rule) -> str:
    """Empty if the rule may delete the object. That cannot be undone, so it needs more proof."""
    if reason := why_not_writable(ref, found, sync_set, rule):
        return reason
    if not metadata.is_copy(ref, found):
        return "It has our labels without our annotations, as a clone by another tool would"
    return f"Controlled by {controller}" if (controller := controller_of(found)) else ""


def adoption_effects(found: Obj, wanted: Obj) -> str:
    """What a write would do to the keys, as in "remove a; change b". Empty if the data is equal."""
    had, has = ({key for name in DATA_FIELDS for key in obj.get(name) or {}} for obj in (found, wanted))
    keys = {
        "remove": had - has,
        "change": had.intersection(has, changed_keys(found, wanted)),
        "add": has - had,
    }
    effects = [f"{verb} {first_few(sorted(names), shown=20)}" for verb, names in keys.items() if names]
    if found.get("type") != wanted.get("type"):
        effects.append(f"change the type to {wanted.get('type')}")
    return "; ".join(effects)


def _may_be_same_source(found: Obj, source: Ref, payload: Payload) -> bool:
    """A copy made within one cluster does not name that cluster, which the rule may know by another name."""
    same_address = source._replace(cluster=payload.source.cluster) == payload.source
    return (
        same_address
        and metadata.SOURCE_CLUSTER not in annotations_of(found)
        and not changed_keys(found, payload.body)
    )
