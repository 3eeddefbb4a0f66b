"""What `--diff` shows: objects as YAML, and of anything secret only which keys changed."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterable
from typing import Any

from .._kube.resources import ADMITTED, SECRET, Obj, Ref
from .change import DATA_FIELDS, DELETED, Change, changed_keys
from .names import first_few
from .ownership import MANAGED_BY_LABEL, MANAGER, PREFIX

MAX_DIFF_BYTES = 200_000
_NOISE = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "name", "namespace")
_DERIVED = (ADMITTED,)  # Our annotations that are computed from a Secret's values.
# Text that holds none of YAML's syntax.
_PLAIN = re.compile(r"[A-Za-z/(_](?:[-\w./(),=+@]|:(?=[\w/])| (?=[\w(]))*", re.ASCII)
# Bare text that YAML reads as a boolean, a null or a number. It includes y and 1e3, which PyYAML would leave
# bare and Kubernetes' parser would misread.
NEEDS_QUOTES = re.compile(
    r"true|false|yes|no|on|off|null|y|n"
    r"|(?=[-+.\d])[-+]?(0[box]\w+|[\d_]*\.?[\d_]*e[-+]?\d+|\d[\d_]*|\.\d+)",
    re.IGNORECASE,
)


def diffs(changes: Iterable[Change]) -> list[dict[str, str]]:
    """One entry per write. Objects that change alike share an entry, and the whole is bounded in size."""
    groups: dict[tuple[str, str], list[Change]] = {}
    room, left_out = MAX_DIFF_BYTES, 0
    for change in changes:
        if not change.writes or (change.diff and change.diff[0] == change.diff[1]):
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
    if change.diff:
        return change.diff
    before, after = change.before, None if change.action == DELETED else change.after or change.patch
    if change.after is None and change.patch is not None:
        before = _patched_part(before, change.patch)
    if (change.public_diff or not change.secret) and change.ref.resource != SECRET:
        return _render(_public(before, change)), _render(_public(after, change))
    differing = set(changed_keys(before, after))
    old = _masked(before, after, differing, "old", change.ref)
    return _render(old), _render(_masked(after, before, differing, "new", change.ref))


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
    own_address = _address(change.ref)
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


def _masked(obj: Obj | None, other: Obj | None, differing: set[str], side: str, ref: Ref) -> Obj | None:
    """Key names alone. Other tools' annotations are masked too, since some hold a Secret's values."""
    if obj is None:
        return None

    def mask(keys: Iterable[str], changed: set[str]) -> Obj:
        return {key: f"({side} value hidden)" if key in changed else "(hidden)" for key in keys}

    metadata = {}
    for part in ("labels", "annotations"):
        mine, theirs = (((item or {}).get("metadata") or {}).get(part) or {} for item in (obj, other))
        entries = {
            **mask(mine, {key for key in mine if mine[key] != theirs.get(key)}),
            **{key: value for key, value in mine.items() if _is_our_metadata(key, value)},
        }
        metadata[part] = {key: value for key, value in entries.items() if value != _address(ref)}
    view = {field: mask(obj.get(field) or {}, differing) for field in DATA_FIELDS}
    parts = {
        "metadata": {key: value for key, value in metadata.items() if value},
        "type": obj.get("type"),
        **view,
    }
    return {key: value for key, value in parts.items() if value}


def _is_our_metadata(key: str, value: Any) -> bool:
    return (key.startswith(PREFIX) and key not in _DERIVED) or (key, value) == (MANAGED_BY_LABEL, MANAGER)


def _address(ref: Ref) -> str:
    """It differs for each object, and would keep like changes from sharing an entry."""
    return f"{ref.namespace}/{ref.name}"


def _render(value: Any) -> str:
    return "" if value is None else "".join(f"{line}\n" for line in _lines(value))


def _lines(value: Any) -> list[str]:
    """YAML. PyYAML would fold a file with one trailing space or tab into a single quoted line."""
    if isinstance(value, dict) and value:
        keys = sorted(value, key=lambda key: (key != "metadata", key))
        labelled = [(f"{_scalar(key)}:", value[key]) for key in keys]
    elif isinstance(value, list) and value:
        labelled = [("-", item) for item in value]
    else:
        return [_scalar(value)]
    lines = []
    for label, item in labelled:
        if isinstance(item, str) and "\n" in item:
            lines += _block(label, item) if _fits_a_block(item) else _quoted_lines(label, item)
        elif isinstance(item, (dict, list)) and item:
            lines += [label, *(f"  {line}" for line in _lines(item))]
        else:
            lines.append(f"{label} {_scalar(item)}")
    return lines


def _fits_a_block(text: str) -> bool:
    return bool(text.strip()) and text.replace("\n", "").replace("\t", "").isprintable()


def _quoted_lines(label: str, text: str) -> list[str]:
    """Text that cannot be a block, such as a file with CRLF, still gets a line for each of its own."""
    # YAML drops the spaces at the start of a continued line, unless the first is escaped.
    escaped = [re.sub("^ ", r"\\ ", _escaped(line)) for line in re.findall(r"[^\n]*\n|[^\n]+", text)]
    return [f'{label} "\\', *(f"  {line}\\" for line in escaped), '  "']


def _block(label: str, text: str) -> list[str]:
    indentation = "2" if text[0].isspace() else ""
    ending = "+" if text.endswith("\n\n") else "" if text.endswith("\n") else "-"
    return [f"{label} |{indentation}{ending}", *(f"  {line}" for line in text.splitlines())]


def _scalar(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value) and not NEEDS_QUOTES.fullmatch(value):
        return value
    return f'"{_escaped(value)}"'


def _escaped(text: str) -> str:
    """JSON's escapes are YAML's too, but JSON leaves some characters bare that YAML forbids."""
    quoted = json.dumps(text, ensure_ascii=False)[1:-1]
    if quoted.isprintable():
        return quoted
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)
