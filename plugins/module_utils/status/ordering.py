"""Keeps a slow run from replacing the status that a later run has published."""

from __future__ import annotations

import re
from datetime import datetime, timezone

from ..engine.ownership import PREFIX
from ..engine.timestamps import parse_time
from ..kube.resources import Obj

# Under status.extension. It changes only along with the status, so a run with nothing to report still writes nothing.
OBSERVED_AT_KEY = PREFIX + "observed-at"


def precise_now() -> datetime:
    return datetime.now(timezone.utc)


def format_precise_time(time: datetime) -> str:
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_precise_time(text: object) -> datetime | None:
    """Keeps the fraction, since two runs can start within one second."""
    time, fraction = parse_time(text), re.search(r"\.(\d{1,6})", str(text))
    return time.replace(microsecond=int(fraction[1].ljust(6, "0"))) if time and fraction else time


def is_superseded(stored: Obj, observed_at: datetime) -> bool:
    """A time in the future comes from a wrong clock, and must not block every run until then."""
    theirs = parse_precise_time((stored.get("extension") or {}).get(OBSERVED_AT_KEY))
    return theirs is not None and observed_at < theirs <= precise_now()


def stamped(status: Obj, observed_at: datetime) -> Obj:
    return {
        **status,
        "extension": {**(status.get("extension") or {}), OBSERVED_AT_KEY: format_precise_time(observed_at)},
    }
