"""Keeps a result under the size at which AWX and ansible-runner drop it whole."""

from __future__ import annotations

import json
from typing import Any

from ..module_utils.kube.resources import Obj

# Their cap is 700,000 characters. The rest is room for the event's own fields.
MAX_RESULT_BYTES = 550_000
_LISTS = ("changes", "secrets", "configs", "catalogs", "diff")


def fit_event(result: Obj) -> Obj:
    """Drops the least telling list entries until the result fits, and counts them under `omitted`."""
    excess = len(json.dumps(result)) - MAX_RESULT_BYTES
    if excess <= 0:
        return result
    entries = [(key, index, entry) for key in _LISTS for index, entry in enumerate(result.get(key) or [])]
    dropped: dict[str, set[int]] = {}
    for key, index, entry in sorted(entries, key=lambda item: (_importance(item[2]), -item[1])):
        if excess <= 0:
            break
        excess -= len(json.dumps(entry)) + 2
        dropped.setdefault(key, set()).add(index)
    kept = {key: [entry for index, entry in enumerate(result[key]) if index not in gone] for key, gone in dropped.items()}
    omitted = {key: len(gone) for key, gone in dropped.items()}
    note = "Left out for size: " + ", ".join(f"{count} entries of {key}" for key, count in omitted.items()) + "."
    return {**result, **kept, "omitted": omitted, "msg": f"{result.get('msg', '')}\n{note}".strip()}


def _importance(entry: Any) -> int:
    if entry.get("state") == "synced" or entry.get("healthy"):
        return 0
    return 2 if entry.get("action") == "failed" or entry.get("healthy") is False else 1
