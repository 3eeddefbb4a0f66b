"""Removes secret values from text that someone else wrote, such as an admission webhook's refusal."""

from __future__ import annotations

import re
from collections.abc import Iterable

MASK = "********"
# Shorter values turn up inside ordinary words, so they are masked only where they stand alone.
_DISTINCTIVE_LENGTH = 8
# Binary data splits into "lines" of every character, and YAML or JSON has many that are just a bracket.
_SHORTEST_LINE = 3


def redact(text: str, secrets: Iterable[str]) -> str:
    # Servers quote a multi-line value with escapes, which leaves only its single lines recognisable.
    pieces = {secret.strip() for secret in secrets}
    lines = {line.strip() for secret in pieces for line in secret.splitlines()}
    pieces.update(line for line in lines if len(line) >= _SHORTEST_LINE)
    for piece in sorted((piece for piece in pieces if piece and piece in text), key=len, reverse=True):
        if len(piece) >= _DISTINCTIVE_LENGTH:
            text = text.replace(piece, MASK)
        else:
            text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", MASK, text)
    return text
