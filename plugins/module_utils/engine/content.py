"""The payload of Secrets and ConfigMaps."""

from __future__ import annotations

from ..kube.resources import Obj

DATA_FIELDS = ("data", "binaryData")


def changed_keys(before: Obj | None, after: Obj | None) -> tuple[str, ...]:
    """The keys that were added, removed, altered, or moved between `data` and `binaryData`."""
    keys: set[str] = set()
    for field in DATA_FIELDS:
        old, new = (before or {}).get(field) or {}, (after or {}).get(field) or {}
        if old != new:
            keys.update(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
    return tuple(sorted(keys))
