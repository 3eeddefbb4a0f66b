"""Label selectors: parsed here, so that a bad one is refused up front and many rules can share one list."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from .._kube.errors import InvalidInput
from .names import check_label_key, check_label_value, quoted

MAX_SELECTOR_LENGTH = 16384
_WORD = r"[^\s,()=!<>]"
_TERM = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_WORD}+)
      | (?P<key>{_WORD}+)(?:
            \s*(?P<comparison>==|=|!=|<|>)(?:\s*(?P<value>{_WORD}+))?
          | \s+(?P<membership>in|notin)\s*\((?P<values>[^()]*)\)
        )?
    )\s*(?P<end>,|\Z)""",
    re.VERBOSE,
)
_OPERATORS = {"=": "in", "==": "in", "!=": "notin"}
_INTEGER = re.compile(r"[0-9]{1,18}")


class Requirement(NamedTuple):
    key: str
    operator: str  # exists, absent, in, notin, < or >
    values: frozenset[str] = frozenset()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("in", "notin"):
            return (value in self.values) == (self.operator == "in")
        if self.operator in ("exists", "absent"):
            return (value is not None) == (self.operator == "exists")
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(min(self.values))
        return int(value) < bound if self.operator == "<" else int(value) > bound


class Selector(NamedTuple):
    text: str
    requirements: tuple[Requirement, ...]

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)


def parse_selector(field: str, text: str) -> Selector:
    text = text.strip()
    if not text:
        raise InvalidInput(
            field, "is empty, and an empty selector never means all. Give a selector or leave it out."
        )
    if len(text) > MAX_SELECTOR_LENGTH:
        raise InvalidInput(field, f"is longer than the limit of {MAX_SELECTOR_LENGTH:,} characters.")
    requirements, position = [], 0
    while True:
        term = _TERM.match(text, position)
        if not term:
            where = f"at {quoted(text[position:].strip())}" if text[position:] else "after its last comma"
            raise InvalidInput(
                field, f"is not a label selector {where}; write it like 'tier=web,env in (a,b),!legacy'."
            )
        requirements.append(_requirement(field, term))
        if not term["end"]:
            return Selector(text, tuple(requirements))
        position = term.end()


def _requirement(field: str, term: re.Match[str]) -> Requirement:
    key = check_label_key(field, term["absent"] or term["key"])
    if term["membership"]:
        operator, values = term["membership"], term["values"].split(",")
    elif term["comparison"]:
        operator, values = _OPERATORS.get(term["comparison"], term["comparison"]), [term["value"] or ""]
    else:
        return Requirement(key, "absent" if term["absent"] else "exists")
    if operator in ("<", ">") and not _INTEGER.fullmatch(values[0]):
        raise InvalidInput(field, f"{quoted(key + operator)} needs a whole number after it.")
    return Requirement(key, operator, frozenset(check_label_value(field, value.strip()) for value in values))
