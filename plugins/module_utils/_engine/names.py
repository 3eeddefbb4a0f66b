"""Kubernetes' rules for names, keys and labels, and how a message quotes, groups or lists them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from .._kube.errors import InvalidInput

K = TypeVar("K")
V = TypeVar("V")

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_NAMESPACE = re.compile(_DNS_LABEL)
_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*")
_LABEL_PART = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?")
_DATA_KEY = re.compile(r"[-A-Za-z0-9_.]+")
_MAX_ANNOTATION_BYTES = 256 * 1024
_TYPE_NAMES = {bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "a mapping"}
# The action plugin puts this in place of an unquoted time, which would reach the module in another spelling.
UNQUOTED = {"unquoted": True}


def quoted(text: object) -> str:
    """A user's text for a message, cut short."""
    shown = str(text)
    return repr(shown if len(shown) <= 80 else shown[:77] + "...")


def cut_short(text: str, limit: int) -> str:
    """A command in backticks is kept whole or left out, because a part of it may do something else."""
    if len(text) <= limit:
        return text
    kept = text[: limit - 3]
    if kept.count("`") % 2:
        kept = kept.rpartition("`")[0]
    return kept + "..."


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower()[:100], by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def check_text(field: str, value: Any) -> str:
    if value == UNQUOTED:
        raise InvalidInput(field, "must be text, but YAML read it as another type; put it in quotes.")
    if not isinstance(value, str):
        # YAML has already turned 1.10 into 1.1, 010 into 8 and "no" into false; what was typed is gone.
        advice = "; put it in quotes." if isinstance(value, (bool, int, float)) else "."
        given = _TYPE_NAMES.get(type(value), "an empty value")
        raise InvalidInput(field, f"must be text, not {given}{advice}")
    return value


def check_namespace(field: str, name: str) -> str:
    if len(name) > 63 or not _NAMESPACE.fullmatch(name):
        rule = "at most 63 lower-case letters, digits and inner dashes"
        raise InvalidInput(field, f"{quoted(name)} is not a valid namespace name ({rule}).")
    return name


def check_name(field: str, name: str) -> str:
    if len(name) > 253 or not _SUBDOMAIN.fullmatch(name):
        rule = "at most 253 lower-case letters, digits, and inner dashes and dots"
        raise InvalidInput(field, f"{quoted(name)} is not a valid name ({rule}).")
    return name


def check_data_key(field: str, key: str) -> str:
    if len(key) > 253 or not _DATA_KEY.fullmatch(key) or key == "." or key.startswith(".."):
        raise InvalidInput(
            field, f"{quoted(key)} is not a valid key (at most 253 letters, digits, '-', '_' and '.')."
        )
    return key


def check_label_key(field: str, key: str) -> str:
    prefix, slash, name = key.rpartition("/")
    if (
        len(name) > 63
        or not _LABEL_PART.fullmatch(name)
        or (slash and (len(prefix) > 253 or not _SUBDOMAIN.fullmatch(prefix)))
    ):
        rule = "an optional DNS prefix and '/', then at most 63 letters, digits, and inner '-', '_' and '.'"
        raise InvalidInput(field, f"{quoted(key)} is not a valid key ({rule}).")
    return key


def check_label_value(field: str, value: str) -> str:
    if value and (len(value) > 63 or not _LABEL_PART.fullmatch(value)):
        rule = "at most 63 letters, digits, and inner '-', '_' and '.'"
        raise InvalidInput(field, f"{quoted(value)} is not a valid label value ({rule}).")
    return value


def check_labels(field: str, labels: Mapping[str, Any]) -> dict[str, str]:
    return {
        check_label_key(field, key): check_label_value(f"{field}.{key}", check_text(f"{field}.{key}", value))
        for key, value in labels.items()
    }


def check_annotations(field: str, annotations: Mapping[str, Any]) -> dict[str, str]:
    for key in annotations:
        check_label_key(field, key.lower())  # Unlike a label's, an annotation's prefix may have capitals.
    checked = {key: check_text(f"{field}.{key}", value) for key, value in annotations.items()}
    if (
        sum(len((key + value).encode(errors="replace")) for key, value in checked.items())
        > _MAX_ANNOTATION_BYTES
    ):
        raise InvalidInput(field, "is larger than Kubernetes' limit of 256 KiB.")
    return checked


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values by key, both in the order given."""
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def at_most(lines: Sequence[str], limit: int, last_line: str) -> list[str]:
    """The first lines. If any are left out, `last_line` follows, with their number in place of {}."""
    return [*lines[:limit], last_line.format(len(lines) - limit)] if len(lines) > limit else list(lines)


def first_few(items: Sequence[object], separator: str = ", ", shown: int = 5) -> str:
    more = f" and {len(items) - shown} more" if len(items) > shown else ""
    return separator.join(map(str, items[:shown])) + more
