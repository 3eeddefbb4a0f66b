"""Times and durations as Kubernetes writes them: RFC 3339 in UTC, and Go's `90s` or `1h30m`."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from fractions import Fraction

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "μs": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
# A number and its unit. Either may be empty, so every character of a text falls into some term.
_TERM = re.compile(r"(?:^|(?=.))([0-9]*)(?:\.([0-9]*))?([^0-9.]*)", re.DOTALL)
_LONGEST = 2**63 - 1
MAX_LENGTH = 100


def parse_duration(text: str) -> float:
    """Return the seconds in `text`, or raise a ValueError that says what is wrong with it."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a duration has at most {MAX_LENGTH} characters")
    rest = text[1:] if text.startswith(("+", "-")) else text
    if rest == "0":
        return 0.0
    total = 0
    for whole, fraction, unit in _TERM.findall(rest):
        if not (whole or fraction):
            raise ValueError(f'invalid duration "{text}"')
        if not unit:
            raise ValueError(f'missing unit in duration "{text}"')
        if unit not in _NANOSECONDS:
            raise ValueError(f'unknown unit "{unit}" in duration "{text}"')
        total += int(Fraction(f"{whole or 0}.{fraction or 0}") * _NANOSECONDS[unit])
    if total > _LONGEST:
        raise ValueError(f'invalid duration "{text}": longer than 292 years')
    return (-total if text.startswith("-") else total) / 10**9


def utc_now() -> datetime:
    return datetime.now(timezone.utc).replace(microsecond=0)


def format_time(time: datetime) -> str:
    return time.astimezone(timezone.utc).replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def parse_time(text: object) -> datetime | None:
    """None for anything that is not such a time. One without a zone is in UTC, as in YAML."""
    # Python 3.9 reads no Z, and a fraction only if it has three or six digits.
    padded = re.sub(r"\.\d+", lambda fraction: fraction[0].ljust(7, "0")[:7], str(text))
    try:
        time = datetime.fromisoformat(padded.replace("Z", "+00:00"))
        return time.astimezone(timezone.utc) if time.tzinfo else time.replace(tzinfo=timezone.utc)
    except (ValueError, OverflowError):
        return None
