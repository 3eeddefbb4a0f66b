"""Removes secret values from text that someone else wrote, such as an admission webhook's refusal."""

from __future__ import annotations

import re
from collections.abc import Iterable

MASK = "********"
# Shorter values turn up inside ordinary words, so they are masked only where they stand alone.
_DISTINCTIVE_LENGTH = 8


def redact(text: str, secrets: Iterable[str]) -> str:
    # Servers quote a multi-line value with escapes, which leaves only its single lines recognisable.
    pieces = {piece.strip() for secret in secrets for piece in (secret, *secret.splitlines())}
    for piece in sorted((piece for piece in pieces if piece and piece in text), key=len, reverse=True):
        if len(piece) >= _DISTINCTIVE_LENGTH:
            text = text.replace(piece, MASK)
        else:
            text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", MASK, text)
    return text
