"""Times as Kubernetes stores them: RFC 3339, in UTC and whole seconds."""

from __future__ import annotations

import re
from datetime import datetime, timezone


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
