"""The labels and annotations on a copy. Every later release must read them; docs/labels.md lists them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from .._engine.ownership import PREFIX, owner_labels, owner_selector, owning_module
from .._kube.resources import ADMITTED, CONFIG_MAP, SECRET, Obj, Ref, Resource, annotations_of, labels_of

KINDS = {"Secret": SECRET, "ConfigMap": CONFIG_MAP}
MODULE = "resource_sync"
SET_LABEL = PREFIX + "sync-set"
SOURCE = PREFIX + "source"
SOURCE_CLUSTER = PREFIX + "source-cluster"
SOURCES = PREFIX + "sources"  # In place of the two above, on a copy that is not of one object.
DESTINATION = PREFIX + "destination"
KEYS = PREFIX + "keys"
REPLACED_KEYS = PREFIX + "replaced-keys"
RESOURCE_UID = PREFIX + "resource-uid"
TYPE_CHOSEN = PREFIX + "type-chosen"
FROM_SECRET = PREFIX + "from-secret"
MANAGED = {"labels": PREFIX + "labels", "annotations": PREFIX + "annotations"}
RESTART_PENDING = PREFIX + "restart-pending"
RESTART_KEYS = PREFIX + "restart-keys"
RESTARTED_FOR = PREFIX + "restarted-for"  # On a workload's pod template.
IN_ACCOUNTS = PREFIX + "in-service-accounts"
PULL_SECRETS = PREFIX + "synced-pull-secrets"  # On a ServiceAccount.
IN_ROLLOUT = PREFIX + "in-rollout"  # A rollout has changed the copy, so there may be records beside it.
RECORD_LABEL = PREFIX + "rollout"
RECORD_NOTES = PREFIX + "rollout-notes"
RESTART = PREFIX + "restart"  # Users set it on a workload.
ANNOTATIONS = (
    SOURCE,
    SOURCE_CLUSTER,
    SOURCES,
    DESTINATION,
    KEYS,
    REPLACED_KEYS,
    TYPE_CHOSEN,
    FROM_SECRET,
    IN_ACCOUNTS,
    *MANAGED.values(),
    RESTART_PENDING,
    RESTART_KEYS,
    IN_ROLLOUT,
    ADMITTED,
)
# Stands for values that the task gives itself, wherever the address of a source is wanted.
INLINE = Ref(Resource("", "inline", ""), "", "values")
# Stands for the task's own connection, which has no name. No cluster can be called this.
_UNNAMED_CLUSTER = "-"
# An object has 256 KiB for all of its annotations.
_MAX_RESTART_KEYS_LENGTH = 16_384


def copy_labels(sync_set: str) -> dict[str, str]:
    return {**owner_labels(MODULE), SET_LABEL: sync_set}


def copies_selector(sync_set: str | None) -> str:
    """Selects one set's copies (the empty name is the unnamed set), or with None all copies."""
    return owner_selector(MODULE) + ("" if sync_set is None else f",{SET_LABEL}={sync_set}")


def records_selector(sync_set: str) -> str:
    return f"{copies_selector(sync_set)},{RECORD_LABEL} in (begun,failed)"


def origin_annotations(
    ref: Ref, source: Ref, keys: Mapping[str, object], observed: Obj | None
) -> dict[str, str]:
    entries = {SOURCE: f"{source.resource.kind}/{source.namespace}/{source.name}", DESTINATION: _address(ref)}
    # A correct annotation stays, or two names for the source's cluster would add and remove it in turn.
    if source.cluster != ref.cluster or annotations_of(observed).get(SOURCE_CLUSTER) == source.cluster:
        entries[SOURCE_CLUSTER] = source.cluster or _UNNAMED_CLUSTER
    if given := {name: value for name, value in keys.items() if value}:
        entries[KEYS] = json.dumps(given, sort_keys=True, separators=(",", ":"))
    return entries


def composed_annotations(ref: Ref, sources: Sequence[Ref]) -> dict[str, str]:
    texts = [
        "inline" if one == INLINE else "/".join(filter(None, (one.resource.kind, *one[1:])))
        for one in sources
    ]
    return {SOURCES: json.dumps(texts, separators=(",", ":")), DESTINATION: _address(ref)}


def is_copy(ref: Ref, obj: Obj) -> bool:
    """Whether we made this object. Labels prove nothing, because other copiers pass them on to clones."""
    return owning_module(obj) == MODULE and annotations_of(obj).get(DESTINATION) == _address(ref)


def is_clone(ref: Ref, obj: Obj) -> bool:
    """Whether its annotations are those of a copy at another address."""
    return annotations_of(obj).get(DESTINATION, _address(ref)) != _address(ref)


def lost_identity(sent: Obj, stored: Obj) -> str:
    """A label or annotation that identifies the copy and was not stored as sent; empty if there is none."""
    before, after = ({**labels_of(obj), **annotations_of(obj)} for obj in (sent, stored))
    return next(
        (
            key
            for key in (*copy_labels(""), SOURCE, SOURCES, DESTINATION)
            if before.get(key) != after.get(key)
        ),
        "",
    )


def sync_set_of(obj: Obj) -> str:
    return labels_of(obj).get(SET_LABEL, "")


def source_of(ref: Ref, obj: Obj | None) -> Ref | None:
    entries = annotations_of(obj)
    kind, *address = entries.get(SOURCE, "").split("/")
    if kind not in KINDS or len(address) != 2 or not all(address):
        return None
    cluster = entries.get(SOURCE_CLUSTER, ref.cluster)
    return Ref(
        KINDS[kind], address[0], address[1], "" if cluster == _UNNAMED_CLUSTER and ref.cluster else cluster
    )


def sources_of(ref: Ref, obj: Obj | None) -> tuple[Ref, ...]:
    """Sorted. Empty if the annotation is missing or damaged."""
    if source := source_of(ref, obj):
        return (source,)
    try:
        parts = [text.split("/", 3) for text in json.loads(annotations_of(obj).get(SOURCES, "[]"))]
        return tuple(sorted(INLINE if one == ["inline"] else Ref(KINDS[one[0]], *one[1:]) for one in parts))
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
        return ()


def key_choice_of(obj: Obj) -> tuple[tuple[str, ...], dict[str, str]] | None:
    """The include_keys and rename_keys that made this copy; None if the annotation is damaged."""
    if KEYS not in annotations_of(obj):
        return (), {}
    try:
        keys = json.loads(annotations_of(obj)[KEYS])
        return tuple(map(str, keys.get("include", ()))), {
            old: str(new) for old, new in keys.get("rename", {}).items()
        }
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def has_chosen_type(obj: Obj) -> bool:
    return TYPE_CHOSEN in annotations_of(obj)


def managed_keys(obj: Obj | None, part: str) -> list[str]:
    """The labels or annotations that a rule put on this copy."""
    return annotations_of(obj).get(MANAGED[part], "").split(",")


def restart_keys(obj: Obj | None) -> frozenset[str] | None:
    """The changed keys that the copy's consumers have yet to roll for. None stands for all of them."""
    entries = annotations_of(obj)
    if RESTART_PENDING not in entries:
        return frozenset()
    return frozenset(entries[RESTART_KEYS].split(",")) if RESTART_KEYS in entries else None


def restart_annotations(token: str, keys: frozenset[str] | None) -> dict[str, str]:
    listed = ",".join(sorted(keys or ()))
    return {
        RESTART_PENDING: token,
        **({RESTART_KEYS: listed} if 0 < len(listed) <= _MAX_RESTART_KEYS_LENGTH else {}),
    }


def added_pull_secrets(account: Obj | None) -> set[str]:
    return set(filter(None, annotations_of(account).get(PULL_SECRETS, "").split(",")))


def is_from_secret(obj: Obj | None) -> bool:
    return FROM_SECRET in annotations_of(obj)


def _address(ref: Ref) -> str:
    return f"{ref.namespace}/{ref.name}"
