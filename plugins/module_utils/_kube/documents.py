"""Loads YAML and JSON as plain data, with limits that stop a runaway file before it costs time or memory."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice, takewhile
from typing import Any, NamedTuple

from .errors import InvalidInput, library_missing
from .files import MAX_FILE_BYTES

MAX_DEPTH = 100
MAX_VALUES = 300_000  # PyYAML needs about 700 bytes for each while it reads.
_ONE_AT_A_TIME = threading.Lock()  # Otherwise each of the audit's threads could need that much.
# Python takes quadratic time over a longer number.
_MAX_NUMBER_LENGTH = 400
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_JSON_START = re.compile(r"[\ufeff\s\[]*\{")
_SURROGATES = re.compile(r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
# Causes that an editor hides or the parser does not name, by the text that leads up to the error.
_HINTS = {
    r"(^|\n) *\t\Z": " Indent with spaces, not tabs.",
    r"(^|\n)`\Z": " Remove the ``` lines around it.",
    r"[:\n-] *\xa0.*\n?.*\Z": " Replace the no-break space (U+00A0) on or above that line with a plain one.",
}

try:
    import yaml
except ImportError:
    HAS_YAML = False
else:
    HAS_YAML = True

    class PlainLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        """Yields only what JSON can hold. A date or 12:30 stays text, as it does for kubectl."""

        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            if kind is yaml.ScalarNode and (":" in value or len(value) > _MAX_NUMBER_LENGTH):
                return self.DEFAULT_SCALAR_TAG
            return super().resolve(kind, value, implicit)

    for _tag in ("timestamp", "value", "binary"):
        PlainLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", PlainLoader.construct_yaml_str)
    for _tag in ("set", "omap", "pairs"):
        PlainLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", PlainLoader.construct_undefined)


class DuplicateKey(NamedTuple):
    name: str
    line: int
    first_line: int


class FirstDocument(NamedTuple):
    value: Any
    followed_by_more: bool
    duplicate_keys: list[DuplicateKey]


def load_documents(
    field: str, text: str, *, secret: bool = False, unique_keys: bool = False, loader: Any = None
) -> list[Any]:
    """Every document that is not empty.

    With `secret`, an error gives only the position, because the parser's message quotes the input.
    With `unique_keys`, a duplicate key is refused. Without it the last one wins, as in a kubeconfig.
    """
    with _parsing(field, text, secret):
        text = _join_surrogates(text)
        duplicates = _scan(field, yaml.parse(text, PlainLoader))
        if unique_keys:
            _refuse_duplicates(field, duplicates, secret)
        return [document for document in yaml.load_all(text, loader or PlainLoader) if document is not None]


def check_documents(field: str, text: str, *, secret: bool = False) -> None:
    """Checks syntax, limits and duplicate keys without building anything. Any tag, such as !Ref, passes."""
    with _parsing(field, text, secret):
        _refuse_duplicates(field, _scan(field, yaml.parse(_join_surrogates(text), PlainLoader)), secret)


def load_first_document(field: str, text: str, loader: Any) -> FirstDocument:
    """What follows the first document need not be valid."""
    with _parsing(field, text, secret=False):
        events = iter(yaml.parse(text, PlainLoader))
        duplicates = _scan(field, takewhile(lambda event: type(event) is not yaml.DocumentEndEvent, events))
        value = next(iter(yaml.load_all(text, loader)), None)
        try:
            more = any(isinstance(e, yaml.CollectionStartEvent) or getattr(e, "value", "") for e in events)
        except yaml.YAMLError:
            more = True
        return FirstDocument(value, more, duplicates)


@contextmanager
def _parsing(field: str, text: str, secret: bool) -> Iterator[None]:
    if not HAS_YAML:
        raise library_missing(f"Reading {field}", "PyYAML")
    if len(text) > MAX_FILE_BYTES:
        raise InvalidInput(field, f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    try:
        with _ONE_AT_A_TIME:
            yield
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        position = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = "" if secret else f": {error.problem}"
        before = text[max(mark.index - 200, 0) : mark.index + 1] if mark else ""
        hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, before)), "")
        raise InvalidInput(field, f"is not valid YAML{position}{problem}.{hint}") from None
    except (yaml.YAMLError, ValueError, LookupError):
        cause = "is not valid YAML: it holds a control character or a malformed value."
        raise InvalidInput(field, cause) from None


def _join_surrogates(text: str) -> str:
    """JSON, as to_json writes it, escapes an emoji as two surrogates, which YAML does not allow."""
    if not _JSON_START.match(text):
        return text
    return _SURROGATES.sub(lambda match: json.loads(f'"{match[0]}"') if match[1] else match[0], text)


def dump_documents(documents: Iterable[Any]) -> str:
    return yaml.safe_dump_all(documents, sort_keys=False)


def json_stream_as_list(text: str) -> str:
    """Turns consecutive JSON objects, as jq prints them, into one list. Other text is returned unchanged."""
    text = text.removeprefix("\ufeff")
    if not (HAS_YAML and re.match(r"\s*\{", text) and re.search(r"\}\s*\{", text)):
        return text
    cuts, depth, previous = [0], 0, None
    # load_documents reports any syntax error. \u escapes are replaced for this scan, because YAML refuses
    # JSON's surrogates.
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


def _refuse_duplicates(field: str, duplicates: list[DuplicateKey], secret: bool) -> None:
    if duplicates:
        name, line, first_line = duplicates[0]
        key = "a duplicate key" if secret else f"the duplicate key {name[:80]!r}"
        advice = "Remove one of them, or put a line with --- between two documents."
        if name == "<<":  # PyYAML would drop one of two merges.
            advice = "Merge several mappings with <<: [*one, *other]."
        raise InvalidInput(field, f"has {key} at line {line}, first given at line {first_line}. {advice}")


class _Collection:
    """A list or mapping whose end the parser has not reached."""

    def __init__(self, start: Any, values_before: int, characters_before: int, depth: int) -> None:
        self.anchor = getattr(start, "anchor", None)
        self.values_before, self.characters_before, self.deepest = values_before, characters_before, depth
        self.next_is_key = cycle((isinstance(start, yaml.MappingStartEvent), False))
        self.key_lines: dict[str, int] = {}


def _scan(field: str, events: Iterable[Any]) -> list[DuplicateKey]:
    """Enforces the limits before anything is built, and returns the duplicate keys.

    An alias counts as all that it stands for.
    """
    duplicates = []
    anchored: dict[str, tuple[int, int, int]] = {}  # The values, characters and levels behind each anchor.
    stack = [_Collection(None, 0, 0, 0)]
    values = characters = 0
    for event in events:
        parent, depth = stack[-1], 0
        if isinstance(event, yaml.ScalarEvent):
            values += 1
            characters += len(event.value)
            if event.tag in _NUMBER_TAGS and len(event.value) > _MAX_NUMBER_LENGTH:
                cause = f"holds a number longer than the limit of {_MAX_NUMBER_LENGTH} characters."
                raise InvalidInput(field, cause)
            if event.anchor:
                anchored[event.anchor] = (1, len(event.value), 0)
            if next(parent.next_is_key):
                if event.value in parent.key_lines:
                    duplicates.append(DuplicateKey(event.value, _line(event), parent.key_lines[event.value]))
                parent.key_lines[event.value] = _line(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            if next(parent.next_is_key):  # Such as Jinja that was not rendered: {{ name }}.
                raise yaml_error(event, "a key is a list or a mapping")
            anchored.pop(event.anchor or "", None)
            depth = len(stack)
            stack.append(_Collection(event, values, characters, depth))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth = stack.pop().deepest
            if parent.anchor:
                size = (values - parent.values_before, characters - parent.characters_before)
                anchored[parent.anchor] = (*size, depth - len(stack) + 1)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                cause = f"has an alias at line {_line(event)} that is undefined or contains itself."
                raise InvalidInput(field, cause)
            next(parent.next_is_key)
            more_values, more_characters, levels = anchored[event.anchor]
            values += more_values
            characters += more_characters
            depth = len(stack) - 1 + levels
        if depth > stack[-1].deepest:
            stack[-1].deepest = depth
        if depth > MAX_DEPTH:
            raise InvalidInput(field, f"is nested deeper than the limit of {MAX_DEPTH} levels.")
        if values > MAX_VALUES or characters > MAX_FILE_BYTES:
            limits = f"{MAX_VALUES:,} values or {MAX_FILE_BYTES >> 20} MiB"
            raise InvalidInput(field, f"holds more than the limit of {limits}, with its aliases expanded.")
    return duplicates


def yaml_error(place: Any, problem: str) -> Exception:
    """For a loader to raise. `place` is an event or a node."""
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
