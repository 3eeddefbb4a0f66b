"""Versions and skip ranges, as opm reads them."""

from __future__ import annotations

import re
from typing import Any

from .._kube.errors import library_missing

_MAX_VERSION_LENGTH = 1000
_RANGE_TERM = re.compile(r"(|==?|!=?|[<>]=?)([0-9].*)")
_WILDCARD = re.compile(r"([0-9]+)(?:\.([0-9]+)|\.x)?\.x")
_OPERATORS = {"": "==", "=": "==", "!": "!="}

# Alternatives, each a list of comparisons that must all hold, such as ">=1.0.0".
Range = list[list[str]]


def parse_version(text: str) -> Any:
    """A semver.Version. Raises ValueError."""
    try:
        from semver import Version
    except ImportError:
        raise library_missing("The option content", "semver") from None
    if len(text) > _MAX_VERSION_LENGTH or text != text.strip():
        raise ValueError(text)
    return Version.parse(text)


def parse_range(text: str) -> Range:
    """A skipRange, as opm reads it. Raises ValueError."""
    words = re.sub(r"(?<=[<>=]) +", "", text).split(" ")
    alternatives: Range = [[]]
    # opm passes over a word of one character, such as the dash in "1.0.0 - 2.0.0".
    for word in (word for word in words if len(word) > 1):
        if word == "||":
            alternatives.append([])
        elif term := _RANGE_TERM.fullmatch(word):
            alternatives[-1] += _comparisons(_OPERATORS.get(term[1], term[1]), term[2])
        else:
            raise ValueError(text)
    if not (alternatives[0] and alternatives[-1]):
        raise ValueError(text)
    return alternatives


def _comparisons(operator: str, version: str) -> list[str]:
    wildcard = _WILDCARD.fullmatch(version)
    if not wildcard:
        parse_version(version)
        if "x" in version and operator not in (">=", "<"):
            raise ValueError(version)  # opm takes any x for a wildcard, and then cannot count up from it.
        return [operator + version]
    low = parse_version(f"{wildcard[1]}.{wildcard[2] or 0}.0")
    # To opm, 1.x.x means 1.0.x.
    high = low.bump_major() if version.count(".") == 1 else low.bump_minor()
    bounds = {">": [f">={high}"], ">=": [f">={low}"], "<": [f"<{low}"], "<=": [f"<{high}"]}
    return {**bounds, "==": [f">={low}", f"<{high}"], "!=": [f"<{low}", f">={high}"]}[operator]


def in_range(version: str, skip_range: str) -> bool:
    """False if either cannot be parsed."""
    try:
        alternatives, parsed = parse_range(skip_range), parse_version(version)
    except ValueError:
        return False
    return any(terms and all(map(parsed.match, terms)) for terms in alternatives)
