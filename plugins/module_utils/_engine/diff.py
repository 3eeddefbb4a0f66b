"""What `--diff` shows: objects as YAML, and of anything secret only which keys changed."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from typing import Any

from .._kube.resources import SECRET, Obj
from .change import DATA_FIELDS, DELETED, Change, changed_keys
from .names import first_few

MAX_DIFF_BYTES = 200_000
_NOISE = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "name", "namespace")


def diffs(changes: Iterable[Change]) -> list[dict[str, str]]:
    """One entry per write. Objects that change alike share an entry, and the whole is bounded in size."""
    groups: dict[tuple[str, str], list[Change]] = {}
    room, left_out = MAX_DIFF_BYTES, 0
    for change in changes:
        if not change.writes:
            continue
        sides = _sides(change) if room > 0 else None
        if sides and (sides in groups or len(sides[0]) + len(sides[1]) <= room):
            room -= 0 if sides in groups else len(sides[0]) + len(sides[1]) + 200
            groups.setdefault(sides, []).append(change)
        else:
            left_out += 1
            room -= 1000  # Looking at every one of many large objects would cost more than writing them.
    entries = []
    for (before, after), alike in groups.items():
        header = first_few([change.ref for change in alike], shown=3)
        entries.append({"before_header": header, "after_header": header, "before": before, "after": after})
    if left_out:
        entries.append({"prepared": f"The diffs of {left_out} more objects are left out for size.\n"})
    return entries


def _sides(change: Change) -> tuple[str, str]:
    before, after = change.before, None if change.action == DELETED else change.after or change.patch
    if change.after is None and change.patch is not None:
        before = _patched_part(before, change.patch)
    if (change.public_diff or not change.secret) and change.ref.resource != SECRET:
        return _render(_public(before, change)), _render(_public(after, change))
    differing = set(changed_keys(before, after))
    return _render(_masked(before, after, differing, "old")), _render(
        _masked(after, before, differing, "new")
    )


def _patched_part(value: Any, patch: Any) -> Any:
    if not (isinstance(value, dict) and isinstance(patch, dict)):
        return value
    return {key: _patched_part(value[key], patch[key]) for key in patch if key in value}


def _public(obj: Obj | None, change: Change) -> Obj | None:
    if obj is None:
        return None
    hidden = ("apiVersion", "kind", "metadata") + (() if change.subresource else ("status",))
    view = {key: value for key, value in obj.items() if key not in hidden}
    metadata = {key: value for key, value in obj.get("metadata", {}).items() if key not in _NOISE}
    # An object's own address differs for each one, and would keep like changes from sharing an entry.
    own_address = f"{change.ref.namespace}/{change.ref.name}"
    annotations = (metadata.get("annotations") or {}).items()
    metadata["annotations"] = {
        key: value for key, value in annotations if "last-applied" not in key and value != own_address
    }
    if "binaryData" in view:
        sizes = (view["binaryData"] or {}).items()
        view["binaryData"] = {
            key: f"(binary, checksum {zlib.crc32(value.encode()):08x})" for key, value in sizes
        }
    return {"metadata": {key: value for key, value in metadata.items() if value}, **view}


def _masked(obj: Obj | None, other: Obj | None, differing: set[str], side: str) -> Obj | None:
    """Key names alone. Annotations are masked too, since tools copy a Secret's values into them."""
    if obj is None:
        return None

    def mask(keys: Iterable[str], changed: set[str]) -> Obj:
        return {key: f"({side} value hidden)" if key in changed else "(hidden)" for key in keys}

    metadata = {}
    for part in ("labels", "annotations"):
        mine, theirs = (((item or {}).get("metadata") or {}).get(part) or {} for item in (obj, other))
        metadata[part] = mask(mine, {key for key in mine if mine[key] != theirs.get(key)})
    view = {field: mask(obj.get(field) or {}, differing) for field in DATA_FIELDS}
    parts = {
        "metadata": {key: value for key, value in metadata.items() if value},
        "type": obj.get("type"),
        **view,
    }
    return {key: value for key, value in parts.items() if value}


def _render(value: Any) -> str:
    return "" if value is None else "".join(f"{line}\n" for line in _lines(value))


def _lines(value: Any) -> list[str]:
    """YAML-like text for reading.

    PyYAML would fold a file with one trailing space into a single quoted line.
    """
    if isinstance(value, dict) and value:
        labelled = [
            (f"{key}:", value[key]) for key in sorted(value, key=lambda key: (key != "metadata", key))
        ]
    elif isinstance(value, list) and value:
        labelled = [("-", item) for item in value]
    else:
        return [value if isinstance(value, str) and value else json.dumps(value)]
    lines = []
    for label, item in labelled:
        if isinstance(item, str) and "\n" in item:
            lines += [
                f"{label} |" + ("" if item.endswith("\n") else "-"),
                *(f"  {line}" for line in item.splitlines()),
            ]
        elif isinstance(item, (dict, list)) and item:
            lines += [label, *(f"  {line}" for line in _lines(item))]
        else:
            lines.append(f"{label} {_lines(item)[0]}")
    return lines
