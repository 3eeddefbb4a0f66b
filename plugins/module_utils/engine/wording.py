"""Keeps a message short however many things it is about."""

from __future__ import annotations

from collections.abc import Sequence


def first_few(items: Sequence[object], separator: str = ", ", shown: int = 5) -> str:
    more = f" and {len(items) - shown} more" if len(items) > shown else ""
    return separator.join(map(str, items[:shown])) + more
