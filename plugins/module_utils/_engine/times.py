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
_TERM = re.compile(r"([0-9]*)(?:\.([0-9]*))?([^0-9.]*)")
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
    while True:
        term = _TERM.match(rest)
        if not term or not (term[1] or term[2]):
            raise ValueError(f'invalid duration "{text}"')
        if not term[3]:
            raise ValueError(f'missing unit in duration "{text}"')
        if term[3] not in _NANOSECONDS:
            raise ValueError(f'unknown unit "{term[3]}" in duration "{text}"')
        total += int(Fraction(f"{term[1] or 0}.{term[2] or 0}") * _NANOSECONDS[term[3]])
        rest = rest[term.end() :]
        if not rest:
            break
    if total > _LONGEST:
        raise ValueError(f'invalid duration "{text}": longer than 292 years')
    return (-total if text.startswith("-") else total) / 10**9


def utc_now() -> datetime:
    return datetime.now(timezone.utc).replace(microsecond=0)


def format_time(time: datetime) -> str:
    return time.astimezone(timezone.utc).replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def parse_time(text: object) -> datetime | None:
    """None for anything that is not such a time. One without a zone is in UTC, as in YAML."""
    # Python 3.9 reads neither the Z nor a fraction of any length.
    simplified = re.sub(r"\.\d+", "", str(text)).replace("Z", "+00:00")
    try:
        time = datetime.fromisoformat(simplified)
        return time.astimezone(timezone.utc) if time.tzinfo else time.replace(tzinfo=timezone.utc)
    except (ValueError, OverflowError):
        return None
