"""Leader election on a Lease. As in client-go, the candidates' clocks need not agree."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from datetime import datetime, timezone

from .._kube.client import Client
from .._kube.errors import Failure
from .._kube.resources import Obj, Ref, Resource
from .write import CONFLICT_REASONS

LEASE = Resource("coordination.k8s.io/v1", "Lease", "leases")

# A standby takes over once it has seen no renewal for this long.
DURATION_SECONDS = 15
# The holder stops this long after it sent its last good renewal. The rest is for requests under way.
RENEW_DEADLINE_SECONDS = 11.0
RENEW_SECONDS = 5.0
RETRY_SECONDS = 1.0


class Lease:
    """One candidate. One thread calls `acquire_or_renew` and `release`; any thread may read `held_until`."""

    def __init__(self, client: Client, ref: Ref, identity: str) -> None:
        self.ref, self.identity = ref, identity
        self.held_until = -math.inf  # On the monotonic clock.
        self._client = client
        self._stored: Obj | None = None
        self._changed_at = 0.0

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self.held_until

    @property
    def holder(self) -> str:
        return str(self._spec.get("holderIdentity") or "")

    def acquire_or_renew(self) -> None:
        """One attempt. Raises `Failure` if the Lease cannot be read or written."""
        if self.is_held and self._claim():
            return
        self._observe(self._client.get(self.ref, fresh=True))
        if self.holder != self.identity:
            self.held_until = -math.inf
        duration = self._spec.get("leaseDurationSeconds") or DURATION_SECONDS
        if self.holder in ("", self.identity) or time.monotonic() >= self._changed_at + duration:
            self._claim()

    def release(self) -> None:
        """Lets a standby take over at once. If that fails, the Lease runs out."""
        self.held_until = -math.inf
        if self._stored and self.holder == self.identity:
            with suppress(Failure):
                released = {**self._stored, "spec": {**self._spec, "holderIdentity": ""}}
                self._observe(self._client.replace(self.ref, released))

    @property
    def _spec(self) -> Obj:
        return (self._stored or {}).get("spec") or {}

    def _observe(self, stored: Obj | None) -> None:
        if stored is None and self.holder not in ("", self.identity):
            # The holder of a deleted Lease writes until its next renewal, so wait as if it still existed.
            self._stored = {"spec": self._spec}
            return
        if (stored or {}).get("spec") != self._spec:
            self._changed_at = time.monotonic()
        self._stored = stored

    def _claim(self) -> bool:
        """False if another candidate wrote first."""
        sent_at, now = time.monotonic(), datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        metadata = (self._stored or {}).get("metadata")
        spec = {**self._spec, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": now}
        if self.holder != self.identity:
            transitions = spec.get("leaseTransitions", 0) + 1 if metadata else 0
            spec.update(holderIdentity=self.identity, acquireTime=now, leaseTransitions=transitions)
        write = self._client.replace if metadata else self._client.create
        try:
            self._observe(write(self.ref, {"metadata": metadata or {"name": self.ref.name}, "spec": spec}))
        except Failure as failure:
            if failure.reason not in CONFLICT_REASONS:
                raise
            return False
        self.held_until = sent_at + RENEW_DEADLINE_SECONDS
        return True
