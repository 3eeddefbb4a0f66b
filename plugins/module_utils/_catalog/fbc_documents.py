"""Splits a file of a catalog or of a bundle into its documents, one at a time.

The limits on YAML apply to each document, so a large catalog needs no more memory than its largest bundle.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from .._kube.documents import HAS_YAML, load_documents
from .._kube.errors import InvalidInput
from .go_yaml import plain_value

_SEPARATOR = re.compile(r"\n---[ \t]*(?:#[^\r\n]*)?(?=\r?\n|\Z)")
_BLANK = re.compile(r"\s*(?:(?:#[^\r\n]*|%YAML [^\r\n]*|---|\.\.\.)\s*)*")
_DECODER = json.JSONDecoder(parse_float=plain_value)
_FLOAT_TAG = "tag:yaml.org,2002:float"
# Numbers to Go, which writes 1e-06 into CRDs, but text to PyYAML.
_GO_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)[eE][-+]?[0-9]+|0o[0-7]+)\Z")

if HAS_YAML:
    from .._kube.documents import PlainLoader

    class _Loader(PlainLoader):
        """Reads numbers as opm does, so that YAML and JSON give the same value."""

    _Loader.add_implicit_resolver(_FLOAT_TAG, _GO_NUMBER, list("-+.0123456789"))
    _Loader.add_constructor(_FLOAT_TAG, lambda loader, node: plain_value(loader.construct_scalar(node)))


def documents_in(field: str, text: str) -> Iterator[Any]:
    """YAML documents, consecutive JSON values, or both. A list stands for its items."""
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
    load = partial(load_documents, field, loader=_Loader if HAS_YAML else None)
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
