"""The reasons for which a catalog does not serve."""

from __future__ import annotations

from typing import NamedTuple

OBJECT_MISSING = "ObjectMissing"
DRIFTED = "Drifted"
STALE_CONTENT = "StaleContent"
POD_REJECTED = "PodRejected"
UNSCHEDULABLE = "Unschedulable"
IMAGE_PULL_FAILED = "ImagePullFailed"
STARTING = "Starting"
CRASH_LOOPING = "CrashLooping"
OUT_OF_MEMORY = "OutOfMemory"
NODE_LOST = "NodeLost"
NOT_SERVING = "NotServing"
EMPTY = "Empty"


class Diagnosis(NamedTuple):
    """`certain` means that waiting longer is not expected to help. `unread_log` names a container that left no last words."""

    reason: str
    message: str
    certain: bool = False
    unread_log: str = ""

    @property
    def is_starting(self) -> bool:
        """Nothing has failed, and waiting may help."""
        return self.reason == STARTING and not self.certain
