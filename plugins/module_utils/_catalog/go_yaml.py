"""Reads YAML as the catalog server does: by the rules of Go's yaml.v2, then of its JSON encoder.

PyYAML's own rules would misjudge a catalog. To Go, `y` and `1e3` are not text, while `1:30` and `=` are.
"""

from __future__ import annotations

import json
import math
import re
from typing import Any

from .._kube.documents import HAS_YAML, FirstDocument, load_first_document, yaml_error

_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"], False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
}
_NOT_FINITE = re.compile(r"\.(nan|NaN|NAN)|[-+]?\.(inf|Inf|INF)")
_PREFIXED_INTEGER = re.compile(r"[-+]?0([xX][0-9a-fA-F]{1,16}|[oO][0-7]{1,22}|[bB][01]{1,64})")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAGGED_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}
_PLAIN = "plain"  # Our tag for a scalar that has neither quotes nor a tag.


def load_like_go(field: str, text: str) -> FirstDocument:
    """The server reads only the first document."""
    return load_first_document(field, text.removeprefix("\ufeff"), _GoLoader if HAS_YAML else None)


def plain_value(text: str) -> Any:
    """What a scalar without quotes stands for."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or text.startswith("._"):
        return text
    digits = text.replace("_", "")
    if _PREFIXED_INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _DECIMAL.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() else number
    return math.inf if _NOT_FINITE.fullmatch(text) else text


def _scalar(node: Any) -> Any:
    types = _TAGGED_TYPES.get(node.tag.removeprefix(_TAG))
    value = plain_value(node.value) if types or node.tag == _PLAIN else node.value
    if types and type(value) not in types:
        raise yaml_error(node, f"{node.value[:80]!r} does not fit its tag")
    return value


def _construct(node: Any) -> Any:
    if node.id == "sequence":
        return [_construct(item) for item in node.value]
    if node.id == "scalar":
        if (value := _scalar(node)) is math.inf:
            raise yaml_error(node, "JSON has no .inf or .nan")
        return value
    mapping: dict[str, Any] = {}
    for key, item in node.value:
        value = _construct(item)
        if (key.tag, key.value) == (_PLAIN, "<<"):
            # Unlike in PyYAML, a merge overrides the keys written above it.
            for merged in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise yaml_error(key, "<< needs a mapping or a list of mappings")
                mapping.update(merged)
        elif key.id != "scalar" or (name := _scalar(key)) is None:
            raise yaml_error(key, "a key is null, a list or a mapping")
        else:
            mapping[name if isinstance(name, str) else json.dumps(name)] = value
    return mapping


if HAS_YAML:
    import yaml

    from .._kube.documents import PlainLoader

    class _GoLoader(yaml.composer.Composer, yaml.resolver.BaseResolver):
        """libyaml's parser with PyYAML's Python composer, because the C one refuses a reused anchor."""

        def __init__(self, text: str) -> None:
            yaml.composer.Composer.__init__(self)
            self._text, parser = text, PlainLoader(text)
            self.check_event, self.peek_event = parser.check_event, parser.peek_event
            self.get_event, self.dispose = parser.get_event, parser.dispose
            self.check_data = self.check_node

        def get_data(self) -> Any:
            if (start := self.peek_event()).version not in (None, (1, 1)):
                raise yaml_error(start, "the server reads only YAML 1.1; remove the %YAML directive")
            return _construct(self.get_node())

        def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
            return _PLAIN if kind is yaml.ScalarNode and implicit[0] else ""

        def compose_node(self, parent: Any, index: Any) -> Any:
            event = self.peek_event()
            if not isinstance(event, yaml.AliasEvent):
                self.anchors.pop(event.anchor, None)
            if isinstance(event, yaml.ScalarEvent):
                event.tag = f"{_TAG}str" if event.tag == "!" else event.tag
                # Go's parser is a port of an older libyaml, which refuses these two.
                if event.style == '"' and "\\/" in self._source(event).replace("\\\\", ""):
                    raise yaml_error(event, "the server does not know the escape \\/; write a plain /")
                if not event.style and "?" in event.value and parent and parent.flow_style:
                    raise yaml_error(event, "text with a ? needs quotes inside [] or {}")
            return super().compose_node(parent, index)

        def _source(self, event: Any) -> str:
            return self._text[event.start_mark.index : event.end_mark.index]
