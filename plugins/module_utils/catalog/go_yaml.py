"""Read YAML as the catalog server does: by the rules of Go's yaml.v2, then of its JSON decoder.

PyYAML's own loader would judge a catalog wrongly. To Go, `y` and `1e3` are not text, while `2024-01-01`, `1:30` and `=` are.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..kube import documents
from ..kube.documents import MAX_DEPTH
from ..kube.errors import Failure

if documents.HAS_YAML:
    import yaml

# With aliases expanded. A full ConfigMap of dense JSON schemas has about 170,000 values.
MAX_VALUES = 250_000
MAX_CHARACTERS = 8 * 1024 * 1024

_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"], False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(
        [".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf", "-.INF"], math.inf
    ),
}
_PREFIXED_INTEGER = re.compile(r"[-+]?0([xX][0-9a-fA-F]{1,16}|[oO][0-7]{1,22}|[bB][01]{1,64})")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAGGED_TYPES = {_TAG + "bool": (bool,), _TAG + "int": (int,), _TAG + "float": (int, float), _TAG + "null": (type(None),)}
_MERGE = object()


class Unreadable(Exception):
    """The text is not YAML that the server can turn into JSON."""


class Document(NamedTuple):
    value: Any
    followed_by_more: bool
    duplicate_keys: list[str]  # Each with its line. The server keeps the last value.


def load_first(text: str) -> Document:
    """Return the first document, which is all that the server reads."""
    if not documents.HAS_YAML:
        raise Failure("LibraryMissing", "The Python package PyYAML is not installed where this task runs.")
    text = text.removeprefix("\ufeff")
    builder = _Builder(text)
    try:
        events = iter(yaml.parse(text, documents.PlainLoader))
        for event in events:
            if isinstance(event, (yaml.DocumentEndEvent, yaml.StreamEndEvent)):
                break
            builder.feed(event)
    except (yaml.YAMLError, UnicodeError) as error:
        raise Unreadable(" ".join(str(error).replace('in "<unicode string>", ', "at ").split())) from error
    return Document(builder.value, _has_content(events), builder.duplicate_keys)


def _has_content(events: Iterator[Any]) -> bool:
    try:
        return any(isinstance(event, yaml.CollectionStartEvent) or getattr(event, "value", "") for event in events)
    except yaml.YAMLError:
        return True


def _resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or text.startswith("._"):
        return text
    digits = text.replace("_", "")
    if _PREFIXED_INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _DECIMAL.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() else number
    return text


def _scalar(event: Any) -> Any:
    if event.tag is None and not event.style:
        return _MERGE if event.value == "<<" else _resolve(event.value)
    if event.tag not in _TAGGED_TYPES:
        return event.value
    value = _resolve(event.value)
    if type(value) not in _TAGGED_TYPES[event.tag]:
        raise _fault(event, f"{event.value!r} does not fit its tag")
    return value


def _fault(event: Any, cause: str) -> Unreadable:
    return Unreadable(f"{cause} at line {event.start_mark.line + 1}")


@dataclass
class _Open:
    """A list or mapping whose end has not been read yet. A mapping's keys and values alternate in `items`."""

    start: Any
    values_before: int
    characters_before: int
    items: list[Any] = field(default_factory=list)
    height: int = 1
    keys: set[str] = field(default_factory=set)


class _Builder:
    """Builds plain values from parser events without recursion, so that the limits apply before the work is done."""

    def __init__(self, text: str) -> None:
        self.value: Any = None
        self.duplicate_keys: list[str] = []
        self._text = text
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._characters = 0

    def feed(self, event: Any) -> None:
        if isinstance(event, yaml.ScalarEvent):
            self._values += 1
            self._characters += len(event.value)
            self._check_limits(event, 0)
            self._check_spelling(event)
            self._note_key(event)
            self._add(event.anchor, _scalar(event), 1, len(event.value), 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._open.append(_Open(event, self._values, self._characters))
            self._values += 1
            self._check_limits(event, 0)
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._open.pop()
            value = _mapping(done) if isinstance(event, yaml.MappingEndEvent) else [_value(done, item) for item in done.items]
            values, characters = self._values - done.values_before, self._characters - done.characters_before
            self._add(done.start.anchor, value, values, characters, done.height)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _fault(event, f"unknown anchor {event.anchor!r}")
            value, values, characters, height = self._anchors[event.anchor]
            self._values += values
            self._characters += characters
            self._check_limits(event, height)
            self._add(None, value, values, characters, height)
        elif isinstance(event, yaml.DocumentStartEvent) and event.version not in (None, (1, 1)):
            raise _fault(event, "the server reads only YAML 1.1; remove the %YAML directive")

    def _note_key(self, event: Any) -> None:
        parent = self._open[-1] if self._open else None
        if parent and len(parent.items) % 2 == 0 and isinstance(parent.start, yaml.MappingStartEvent) and event.value != "<<":
            if event.value in parent.keys:
                self.duplicate_keys.append(f"{event.value[:80]!r} at line {event.start_mark.line + 1}")
            parent.keys.add(event.value)

    def _check_spelling(self, event: Any) -> None:
        """Refuses what libyaml has learnt to read since Go's parser was ported from it."""
        if event.style == '"' and "/" in event.value:
            if "\\/" in self._text[event.start_mark.index : event.end_mark.index].replace("\\\\", ""):
                raise _fault(event, "the server does not know the escape \\/; write a plain /")
        elif not event.style and "?" in event.value and self._open and self._open[-1].start.flow_style:
            raise _fault(event, "text with a ? needs quotes inside [] or {}")

    def _check_limits(self, event: Any, height: int) -> None:
        if len(self._open) + height > MAX_DEPTH:
            raise _fault(event, f"nested more than {MAX_DEPTH} levels deep")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB"
            raise _fault(event, f"more than the limit of {limits}, with aliases expanded,")

    def _add(self, anchor: str | None, value: Any, values: int, characters: int, height: int) -> None:
        if anchor:
            self._anchors[anchor] = (value, values, characters, height)
        if not self._open:
            self.value = "<<" if value is _MERGE else value
            return
        parent = self._open[-1]
        parent.items.append(value)
        if height >= parent.height:
            parent.height = height + 1


def _value(parent: _Open, item: Any) -> Any:
    if item is math.inf:
        raise _fault(parent.start, "JSON has no .inf or .nan, found in the block")
    return "<<" if item is _MERGE else item


def _mapping(done: _Open) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in zip(done.items[::2], done.items[1::2]):
        if key is _MERGE:
            # Unlike in PyYAML, a merge overrides the keys written above it.
            for merged in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise _fault(done.start, "<< needs a mapping or a list of mappings, in the mapping")
                mapping.update(merged)
        elif key is None or isinstance(key, (list, dict)):
            raise _fault(done.start, "a key is null, a list or a mapping, in the mapping")
        else:
            mapping[key if isinstance(key, str) else json.dumps(key)] = _value(done, value)
    return mapping
