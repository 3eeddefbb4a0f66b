"""Loads YAML (and so JSON) into plain data, within limits that stop a runaway file before it costs time or memory."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import cycle, islice, repeat
from typing import Any

from .errors import Failure, InvalidInput
from .files import MAX_FILE_BYTES

MAX_DEPTH = 100
MAX_VALUES = 300_000  # PyYAML needs about 700 bytes for each while it reads.
_ONE_AT_A_TIME = threading.Lock()  # Or the audit's threads would each need that much.
# Python takes quadratic time over a longer number.
_MAX_NUMBER_LENGTH = 400
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_JSON_START = re.compile(r"[\ufeff\s\[]*\{")
_SURROGATES = re.compile(r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")

try:
    import yaml
except ImportError:
    HAS_YAML = False
else:
    HAS_YAML = True

    class PlainLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        """Yields only what JSON can hold: a date or 12:30 stays the text that was typed, as it does for kubectl."""

        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            if kind is yaml.ScalarNode and (":" in value or len(value) > _MAX_NUMBER_LENGTH):
                return self.DEFAULT_SCALAR_TAG
            return super().resolve(kind, value, implicit)

    for _tag in ("timestamp", "value", "binary"):
        PlainLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", PlainLoader.construct_yaml_str)
    for _tag in ("set", "omap", "pairs"):
        PlainLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", PlainLoader.construct_undefined)


def load_documents(field: str, text: str, *, secret: bool = False, unique_keys: bool = False, loader: Any = None) -> list[Any]:
    """Every document that is not empty. With `secret`, an error gives the position alone, since the parser quotes input.

    With `unique_keys`, a key that a mapping has twice is refused. Without it the last one wins, as in a kubeconfig.
    """
    if not HAS_YAML:
        raise Failure("LibraryMissing", f"Reading {field} needs the Python package PyYAML.")
    if len(text) > MAX_FILE_BYTES:
        raise InvalidInput(field, f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    if _JSON_START.match(text):
        # JSON, as to_json writes it, escapes an emoji as two surrogates, which YAML does not allow.
        text = _SURROGATES.sub(lambda match: json.loads(f'"{match[0]}"') if match[1] else match[0], text)
    try:
        with _ONE_AT_A_TIME:
            events = yaml.parse(text, PlainLoader)
            _check_limits(field, _refusing_duplicate_keys(field, events, secret) if unique_keys else events)
            return [document for document in yaml.load_all(text, loader or PlainLoader) if document is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        position = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InvalidInput(field, f"is not valid YAML{position}" + ("." if secret else f": {error.problem}.")) from None
    except (yaml.YAMLError, ValueError, LookupError):
        raise InvalidInput(field, "is not valid YAML: it holds a control character or a malformed value.") from None


def dump_document(document: Any) -> str:
    return yaml.safe_dump(document, sort_keys=False)


def json_stream_as_list(text: str) -> str:
    """Turns JSON objects that follow each other, as jq prints them, into one list on the same lines. Other text stays."""
    text = text.removeprefix("\ufeff")
    if not (HAS_YAML and re.match(r"\s*\{", text) and re.search(r"\}\s*\{", text)):
        return text
    cuts, depth, previous = [0], 0, None
    # Whatever stops the scan is left for load_documents to name. Escapes are defused, since YAML refuses JSON's surrogates.
    with suppress(yaml.YAMLError, ValueError):
        for token in islice(yaml.scan(text.replace("\\u", "\\n"), PlainLoader), 6 * MAX_VALUES):
            if isinstance(token, (yaml.FlowMappingStartToken, yaml.FlowSequenceStartToken)):
                if depth == 0 and isinstance(previous, yaml.FlowMappingEndToken) and token.start_mark:
                    cuts.append(token.start_mark.index)
                depth += 1
            elif isinstance(token, (yaml.FlowMappingEndToken, yaml.FlowSequenceEndToken)):
                depth -= 1
            if depth > MAX_DEPTH:
                break
            previous = token
    objects = [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)])]
    return f"[{','.join(objects)}\n]" if len(objects) > 1 else text


def _refusing_duplicate_keys(field: str, events: Iterable[Any], secret: bool) -> Iterator[Any]:
    """Passes the parser's events on. What a merge key (<<) brings in may be overridden, but PyYAML drops one of two merges."""
    # For each open collection: the line of each key, and whether the next node is a key. In a list it never is.
    open_collections: list[tuple[dict[str, int], Iterator[bool]]] = [({}, repeat(False))]
    for event in events:
        if isinstance(event, yaml.NodeEvent):
            lines, is_key = open_collections[-1]
            if next(is_key) and isinstance(event, yaml.ScalarEvent):
                line = event.start_mark.line + 1 if event.start_mark else 1
                if event.value in lines:
                    key = "a duplicate key" if secret else f"the duplicate key {event.value[:80]!r}"
                    advice = "Remove one of them, or put a line with --- between two documents."
                    advice = "Merge several mappings with <<: [*one, *other]." if event.value == "<<" else advice
                    raise InvalidInput(field, f"has {key} at line {line}, first given at line {lines[event.value]}. {advice}")
                lines[event.value] = line
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append(({}, cycle((isinstance(event, yaml.MappingStartEvent), False))))
        elif isinstance(event, yaml.CollectionEndEvent):
            open_collections.pop()
        yield event


def _check_limits(field: str, events: Iterable[Any]) -> None:
    """Walks the parser's events, counting an alias as all that it stands for, without building anything."""
    anchored: dict[str, tuple[int, int, int]] = {}
    open_collections: list[list[Any]] = []
    values = characters = 0
    for event in events:
        depth = len(open_collections)
        if isinstance(event, yaml.ScalarEvent):
            values += 1
            characters += len(event.value)
            if event.tag in _NUMBER_TAGS and len(event.value) > _MAX_NUMBER_LENGTH:
                raise InvalidInput(field, f"holds a number longer than the limit of {_MAX_NUMBER_LENGTH} characters.")
            if event.anchor:
                anchored[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchored.pop(event.anchor or "", None)
            open_collections.append([event.anchor, values, characters, depth + 1])
            values += 1
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before, depth = open_collections.pop()
            if anchor:
                anchored[anchor] = (values - values_before, characters - characters_before, depth - len(open_collections))
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise InvalidInput(field, f"has an alias at line {line} that is undefined or contains itself.")
            more_values, more_characters, height = anchored[event.anchor]
            values += more_values
            characters += more_characters
            depth += height
        if open_collections and depth > open_collections[-1][3]:
            open_collections[-1][3] = depth
        if depth > MAX_DEPTH:
            raise InvalidInput(field, f"is nested deeper than the limit of {MAX_DEPTH} levels.")
        if values > MAX_VALUES or characters > MAX_FILE_BYTES:
            limits = f"{MAX_VALUES:,} values or {MAX_FILE_BYTES >> 20} MiB"
            raise InvalidInput(field, f"holds more than the limit of {limits}, with its aliases expanded.")
