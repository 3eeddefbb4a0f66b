"""Whether a rule may write or delete the object at its destination. Each answer starts a sentence."""

from __future__ import annotations

import hashlib
import json

from .._engine.change import DATA_FIELDS, changed_keys
from .._engine.names import first_few
from .._engine.ownership import controller_of, owner_of, owning_module
from .._kube.operator_proxy import primary_of
from .._kube.resources import Obj, Ref, annotations_of
from . import metadata
from .payload import Payload
from .spec import Rule, Spec

_MAX_REPLACED_KEYS = 16


def why_not_writable(ref: Ref, found: Obj, spec: Spec, rule: Rule, payload: Payload | None = None) -> str:
    """Empty if the rule may update the object without adopting it."""
    if not metadata.is_copy(ref, found) and (owner := owner_of(found)):
        return f"Managed by {owner}"
    if owning_module(found) != metadata.MODULE:
        return "Not created by us"
    if metadata.is_clone(ref, found):
        return "Cloned from a copy by someone else"
    if its_set := metadata.sync_set_of(found):
        if its_set != spec.sync_set:
            return f"Belongs to the sync set {its_set}"
        theirs = _is_of_another_resource(ref, found, spec)
        return "Belongs to another ResourceSync of this name, in another cluster or deleted" if theirs else ""
    # One source in common is enough, so that a rule can gain or lose a source.
    sources = metadata.sources_of(ref, found)
    shared = not sources or not set(sources).isdisjoint(rule.origins)
    if shared or (
        payload and rule.is_plain and _may_be_same_source(found, sources[0], rule.origins[0], payload)
    ):
        if payload and not spec.sync_set and _is_of_another_task(found, rule, payload):
            return (
                "It holds other keys of the source, so another task may keep it. If you have changed this"
                " rule's keys, give the task a sync_set. Otherwise two tasks would overwrite each other"
            )
        return ""
    source = first_few(sources)
    if not rule.sources:
        return (
            f"A copy of {source} outside this task's sync_set, and the rule does not name that source"
            if spec.sync_set
            else ""
        )
    return f"A copy of another source, {source}, and not in this task's sync_set"


def why_not_deletable(ref: Ref, found: Obj, spec: Spec, rule: Rule) -> str:
    """Empty if the rule may delete the object. That cannot be undone, so it needs more proof."""
    if reason := why_not_writable(ref, found, spec, rule):
        return reason
    if not metadata.is_copy(ref, found):
        return "It has our labels without our annotations, as a clone by another tool would"
    return f"Controlled by {controller}" if (controller := controller_of(found)) else ""


def is_of_this_resource(ref: Ref, found: Obj, spec: Spec) -> bool:
    """Under the Ansible Operator, whether the copy was made for this resource, and not for a namesake."""
    if not spec.primary:
        return True
    if _is_of_another_resource(ref, found, spec):
        return False
    if not ref.cluster:
        return primary_of(found) == spec.primary
    # 0.1.0 stored no uid. A copy that is older than the resource cannot be its work.
    created: str = found["metadata"].get("creationTimestamp", "")
    return metadata.RESOURCE_UID in annotations_of(found) or created >= spec.primary_created


def owner_annotations(ref: Ref, found: Obj | None, spec: Spec, rule: Rule, *, writes: bool) -> dict[str, str]:
    """What later runs need to tell this task's copy from another's. `writes` says that its data changes."""
    if spec.primary_uid:
        recorded = metadata.RESOURCE_UID in annotations_of(found)
        needed = ref.cluster and (writes or not (found and is_of_this_resource(ref, found, spec)))
        return {metadata.RESOURCE_UID: spec.primary_uid} if recorded or needed else {}
    if spec.sync_set or found is None:
        return {}
    replaced, old = _replaced_keys(found), metadata.key_choice_of(found)
    if writes and old and old != _key_choice(rule) and metadata.is_copy(ref, found):
        replaced = [*(digest for digest in replaced if digest != _digest(old)), _digest(old)]
    return {metadata.REPLACED_KEYS: ",".join(replaced[-_MAX_REPLACED_KEYS:])} if replaced else {}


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


def _is_of_another_resource(ref: Ref, found: Obj, spec: Spec) -> bool:
    """An operator names its resource on the copies in its own cluster, and gives its uid on the others."""
    uid = annotations_of(found).get(metadata.RESOURCE_UID)
    return bool(spec.primary_uid and (uid != spec.primary_uid if uid else ref.cluster and primary_of(found)))


def _is_of_another_task(found: Obj, rule: Rule, payload: Payload) -> bool:
    """Without a sync set, an edited rule looks like a second task. Two signs point to the second task.

    The rule wants none of the keys that the copy has. Or its choice of keys has been replaced here before,
    and bringing it back would take data from the copy.
    """
    old = metadata.key_choice_of(found)
    if old is None or old == _key_choice(rule):
        return False
    included = _key_choice(rule)[0]
    if old[0] and included and set(old[0]).isdisjoint(included):
        return True
    held = {key for name in DATA_FIELDS for key in found.get(name) or {}}
    return _digest(_key_choice(rule)) in _replaced_keys(found) and not held.isdisjoint(
        changed_keys(found, payload.body)
    )


def _key_choice(rule: Rule) -> tuple[tuple[str, ...], dict[str, str]]:
    """As the copy's annotation gives it, which only a copy of one object has."""
    return (rule.sources[0].include_keys, rule.renamed) if rule.is_plain else ((), {})


def _replaced_keys(found: Obj) -> list[str]:
    return list(filter(None, annotations_of(found).get(metadata.REPLACED_KEYS, "").split(",")))


def _digest(key_choice: object) -> str:
    return hashlib.sha256(json.dumps(key_choice, sort_keys=True).encode()).hexdigest()[:8]


def _may_be_same_source(found: Obj, source: Ref, wanted: Ref, payload: Payload) -> bool:
    """A copy made within one cluster does not name that cluster, which the rule may know by another name."""
    same_address = source._replace(cluster=wanted.cluster) == wanted
    return (
        same_address
        and metadata.SOURCE_CLUSTER not in annotations_of(found)
        and not changed_keys(found, payload.body)
    )
