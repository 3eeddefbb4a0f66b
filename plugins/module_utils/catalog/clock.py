"""Moments as objects record them, and the pace at which a run looks again."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from datetime import datetime, timezone

from ..engine.timestamps import format_time, parse_time

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0


def timestamp(now: float) -> str:
    return format_time(datetime.fromtimestamp(now, timezone.utc))


def seconds_since(moment: str | None, now: float) -> float:
    """0 if there is no such moment, and infinity if it cannot be read."""
    if not moment:
        return 0.0
    then = parse_time(moment)
    return now - then.timestamp() if then else math.inf


def rounds(deadline: float) -> Iterator[None]:
    """Yields after each pause until `deadline`. Pauses grow with the wait, and with how long the server takes for a round."""
    started, busy = time.monotonic(), 0.0
    while (now := time.monotonic()) < deadline:
        time.sleep(min(max(_SHORTEST_PAUSE, (now - started) / 20, busy), _LONGEST_PAUSE, deadline - now))
        woken = time.monotonic()
        yield
        busy = time.monotonic() - woken
