"""Reads YAML as configmap-server and opm do: by the rules of Go's yaml.v2, then of its JSON encoder.

PyYAML's own rules would misjudge a catalog. To Go, `y` and `1e3` are not text, while `1:30` and `=` are.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from .._kube.documents import HAS_YAML, FirstDocument, load_documents, load_first_document, yaml_error
from .._kube.errors import InvalidInput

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

_SEPARATOR = re.compile(r"\n---[ \t]*(?:#[^\r\n]*)?(?=\r?\n|\Z)")
_BLANK = re.compile(r"\s*(?:(?:#[^\r\n]*|%YAML [^\r\n]*|---|\.\.\.)\s*)*")
# Numbers to Go, which writes 1e-06 into CRDs, but text to PyYAML.
_GO_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)[eE][-+]?[0-9]+|0o[0-7]+)\Z")


def load_config_map_key(field: str, text: str) -> FirstDocument:
    """configmap-server reads only the first document."""
    return load_first_document(field, text.removeprefix("\ufeff"), _ConfigMapLoader if HAS_YAML else None)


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


_DECODER = json.JSONDecoder(parse_float=plain_value)


def documents_in(field: str, text: str) -> Iterator[Any]:
    """The documents in a file for opm: YAML, consecutive JSON values, or both. A list stands for its items.

    The limits on YAML apply to each document, so a catalog needs no more memory than its largest bundle.
    """
    start = lines_before = 0
    for end in [*(match.start() + 1 for match in _SEPARATOR.finditer(text)), len(text)]:
        part = text[start:end]
        for document in _parse(field, part, lines_before):
            yield from document if isinstance(document, list) else [document]
        start, lines_before = end, lines_before + part.count("\n")


def _parse(field: str, text: str, lines_before: int) -> Iterator[Any]:
    first = position = _skip_blank(text, 0)
    while text.startswith(("{", "["), position):
        try:
            document, after = _DECODER.raw_decode(text, position)
        except RecursionError:
            raise InvalidInput(field, "is nested too deeply.") from None
        except ValueError as error:
            if position == first:
                break  # It may be YAML in flow style.
            place = (
                f" at line {lines_before + error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            )
            raise InvalidInput(field, f"is not valid JSON{place}: {getattr(error, 'msg', error)}.") from None
        yield document
        position = _skip_blank(text, after)
    if position == len(text):
        return
    start = 0 if position == first else position
    load = partial(load_documents, field, loader=_OpmLoader if HAS_YAML else None)
    try:
        documents = load(text[start:])
    except InvalidInput:
        # Again, so that the error has the line's number in the file. A Secret must not be quoted back.
        padding = "\n" * (lines_before + text.count("\n", 0, start))
        documents = load(padding + text[start:], secret="Secret" in text)
    yield from documents


def _skip_blank(text: str, start: int) -> int:
    match = _BLANK.match(text, start)
    return match.end() if match else start


def canonical_json(field: str, value: Any) -> str:
    """The same text however the value was written."""
    try:
        return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    except TypeError:  # YAML allows a number as a key, which cannot be sorted among texts.
        return canonical_json(field, json.loads(json.dumps(value)))
    except ValueError:
        raise InvalidInput(field, "holds .inf or .nan, which JSON does not have; put it in quotes.") from None
    except RecursionError:
        raise InvalidInput(field, "is nested too deeply.") from None


if HAS_YAML:
    import yaml

    from .._kube.documents import PlainLoader

    class _ConfigMapLoader(yaml.composer.Composer, yaml.resolver.BaseResolver):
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

    class _OpmLoader(PlainLoader):
        """Reads numbers as opm does, so that YAML and JSON give the same value."""

    _OpmLoader.add_implicit_resolver(f"{_TAG}float", _GO_NUMBER, list("-+.0123456789"))
    _OpmLoader.add_constructor(
        f"{_TAG}float", lambda loader, node: plain_value(loader.construct_scalar(node))
    )
