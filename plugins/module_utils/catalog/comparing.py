"""Compares objects as the API server means them: it adds and drops empty fields as it likes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def pruned(value: Any) -> Any:
    """Without empty fields."""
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


def alike(one: Any, other: Any) -> bool:
    """Whether the two are equal once pruned. It copies only the parts that differ, which are few."""
    if one == other:
        return True
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(alike, one, other))
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return False
    pairs = ((one.get(key), other.get(key)) for key in one.keys() | other.keys())
    return all(alike(mine, theirs) or pruned({"": mine}) == pruned({"": theirs}) == {} for mine, theirs in pairs)


def differing_paths(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from differing_paths(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new)):
            yield from differing_paths(pair[0], pair[1], f"{path}[{index}]")
    elif old != new and (old or new):
        yield path
