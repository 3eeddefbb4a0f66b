"""Keeps a message short however many things it is about."""

from __future__ import annotations

from collections.abc import Sequence

_SHOWN = 5


def first_few(items: Sequence[str], separator: str = ", ") -> str:
    more = [f"and {len(items) - _SHOWN} more"] if items[_SHOWN:] else []
    return separator.join([*items[:_SHOWN], *more])
