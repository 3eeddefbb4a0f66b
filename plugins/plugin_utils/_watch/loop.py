"""Decides when one role runs: on a change, when a planner asks, after a failure, and at each resync."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Collection, Set
from typing import Callable

from ...module_utils._engine.change import UNCHANGED, UPDATED
from ...module_utils._kube.errors import Failure
from ...module_utils._kube.resources import CONFIG_MAP, NAMESPACE, SECRET, SERVICE_ACCOUNT, Obj, Ref
from ...module_utils._runner import refuse
from .._roles import entry_of
from .informer import METADATA, OBJECTS
from .journal import Journal
from .passes import Job, Pass, Shared
from .session import WatchSession

# Only sync has thousands of objects. The other roles ask the server, so no gate decides from a cache.
_CACHED = {
    "resource_sync": {SECRET: OBJECTS, CONFIG_MAP: OBJECTS, NAMESPACE: METADATA, SERVICE_ACCOUNT: OBJECTS}
}
# A catalog's wait can last minutes. Passes with these options repair the other catalogs meanwhile.
_WITHOUT_WAITING = {"catalog_registry": {"wait": False}}

POLL_SECONDS = 5.0
_FIRST_RETRY, _MAX_RETRY = 1.0, 60.0
# Full passes that follow each other without a rest are spaced out, up to this far.
_MAX_GAP = 1.0
# A full pass that was planned for later waits this long for the other passes to end.
_MAX_DELAY = 30.0
_MAX_BUSY_PASSES, _MAX_PASSES = 8, 64
# A pass that has made no progress for this long stops holding up the next change to its objects.
_STUCK_SECONDS = 0.25
# After these times without progress, its clusters are probed, and another pass takes over.
_PROBE_AFTER, _ABANDON_AFTER = 1.0, 10.0
# A throttled request waits for this many times `request_timeout`. Nothing that works takes longer.
_STALL_TIMEOUTS = 11


class Loop:
    """Each pass has a thread. Passes with a focus overlap, so that a fan-out holds up no other change.

    `wake` asks for a call of `tick`. Times are on the monotonic clock.
    """

    def __init__(
        self,
        journal: Journal,
        wake: Callable[[], None],
        holds_lease: Callable[[], bool],
        *,
        resync: float,
        check_mode: bool,
    ) -> None:
        self.journal, self.session = journal, WatchSession(self.changed)
        self.job: Job | None = None
        self.result: Obj | None = None  # Of the last full pass.
        self._shared = Shared(self.session, journal, _CACHED.get(journal.role, {}), holds_lease, check_mode)
        self._wake, self._resync = wake, resync
        self._lock = threading.RLock()
        self._running: list[Pass] = []
        self._changed: set[Ref] = set()
        self._stale_at = math.inf  # When to run a full pass because `result` is out of date.
        self._due_at = math.inf  # When to run one although nothing has changed.
        self._resync_at = time.monotonic() + resync
        self._retry = self._gap = self._rested_at = self._repaired_at = 0.0
        self._last_passes: int | None = None  # Once the time is up, how many more full passes may start.

    def configure(self, job: Job) -> None:
        if job != self.job:
            self.job = job
            self.changed(None)

    def refuse(self, failure: Failure) -> None:
        """For variables that turn out to be wrong once they hold another role's result."""
        self.job, self.result = None, refuse(entry_of(self.journal.role), failure)
        self.journal.end_pass([], [failure], self.result, full=True)

    def changed(self, refs: Collection[Ref] | None) -> None:
        """Starts the pass on the informer's own thread, which is quicker than waking another to do so."""
        with self._lock:
            if refs is not None and self.result and all(ref.resource in self._shared.cached for ref in refs):
                self._changed.update(refs)
            else:
                self._stale_at = 0.0
                if self.journal.role in _WITHOUT_WAITING:
                    self._changed.update(
                        ref for ref in refs or () if ref.resource.kind not in ("Pod", "Event")
                    )
            self._dispatch(time.monotonic())
        self._wake()

    def tick(self) -> float:
        """Starts what is due, and returns when to be called again."""
        now = time.monotonic()
        if now >= self._resync_at:
            self._resync_at, self._due_at = now + self._resync, min(self._due_at, now)
            for client in self.session.watching:
                client.cache.relist()
        with self._lock:
            self._rescue_stuck_passes(now)
            self._dispatch(now)
            if self._running:
                return now + (_STUCK_SECONDS if self._changed else _PROBE_AFTER / 2)
            return min(self._full_pass_at(), self._resync_at)

    def finish(self) -> bool:
        """Takes on no more changes. True once `result` is up to date."""
        with self._lock:
            if self._last_passes is None:
                self._last_passes = 1
            if self._changed or self._stale_at < math.inf:
                self._changed, self._stale_at = set(), 0.0
            self._dispatch(time.monotonic())
            active = any(not one.abandoned for one in self._running)
            return not active and self._full_pass_at() == math.inf

    @property
    def is_idle(self) -> bool:
        return not self._running

    @property
    def is_recreating(self) -> bool:
        return any(one.recreating for one in list(self._running))

    @property
    def is_ready(self) -> bool:
        """A role that waits, for a catalog's pod or for another role, has done what it can."""
        return bool(self.result or self.session.asleep_until or not self.job)

    @property
    def is_stalled(self) -> bool:
        clients, now = self.session.watching, time.monotonic()
        limit = _STALL_TIMEOUTS * max((client.connection.timeout for client in clients), default=30)
        signs = [*(one.last_progress for one in list(self._running)), *(one.waiting_since for one in clients)]
        if not self._running:
            signs.append(max(min(self._full_pass_at(), self._resync_at), self._rested_at or now))
        return now - min(signs) > limit

    @property
    def _has_problems(self) -> bool:
        return bool(self.result and (self.result.get("failed") or self.result["summary"]["skipped"]))

    def _full_pass_at(self) -> float:
        if self.job is None or self._last_passes == 0 or self.session.stopping.is_set():
            return math.inf
        due = self._stale_at if self._last_passes else min(self._stale_at, self._due_at)
        return max(due, self._rested_at + self._gap)

    def _dispatch(self, now: float) -> None:
        # Passes that hang on a cluster that is down must not use up the other clusters' share.
        active = [one for one in self._running if not one.abandoned]
        if self.session.stopping.is_set() or len(active) >= _MAX_PASSES:
            return
        if self._changed and self._last_passes is None and not self._shared.cached:
            if len(active) == 1 and now < self.session.asleep_until and now > self._repaired_at + _MAX_GAP:
                focus, self._changed, self._repaired_at = self._changed, set(), now
                self._start(focus)
        elif self._changed and self._last_passes is None:
            busy = [one.focus for one in active if one.focus and now - one.last_progress < _STUCK_SECONDS]
            ready, free = self._changed.difference(*busy), _MAX_BUSY_PASSES - len(busy)
            if ready and free > 0:
                self._changed -= ready
                for focus in [{ref} for ref in ready] if len(ready) <= free else [ready]:
                    self._start(focus)
        if now >= self._full_pass_at() and all(self._may_overlap(one, now) for one in active):
            restless = now < self._rested_at + self._gap + 0.1
            self._gap = min(max(2 * self._gap, 0.001), _MAX_GAP) if restless else 0.0
            self._stale_at = self._due_at = math.inf
            self._last_passes = self._last_passes and 0
            if not self._shared.cached:
                self._changed = set()
            self._start(None)

    def _may_overlap(self, running: Pass, now: float) -> bool:
        """Whether a full pass may start beside it. In a fan-out, both would write the remaining copies."""
        if not (running.focus and self._shared.cached):
            return False
        overdue = now > min(self._stale_at, self._due_at) + _MAX_DELAY
        return overdue or now - running.last_progress > _STUCK_SECONDS

    def _start(self, focus: Set[Ref] | None) -> None:
        if self.job is None:
            return
        options = _WITHOUT_WAITING.get(self.journal.role) if focus else None
        job = self.job._replace(options={**self.job.options, **options}) if options else self.job
        this = Pass(job, self._shared, focus)
        this.began_with_problems = self._has_problems
        self._running.append(this)
        if len(self._running) > 1:
            for one in self._running:
                one.overlapped = True
        threading.Thread(target=self._run, args=(this,), daemon=True).start()

    def _run(self, this: Pass) -> None:
        result = this.complete()
        counts = not (this.abandoned or self.session.stopping.is_set())
        if counts:
            self.journal.end_pass(this.outcomes, this.failures, result, full=this.focus is None)
        if counts and this.focus is None:
            self._release_unused(this)
        with self._lock:
            self._running.remove(this)
            if counts and this.focus is None:
                self._schedule_next(this, result)
            elif counts and this.next_run_at is not None:
                self._stale_at = min(self._stale_at, time.monotonic() + this.next_run_at - time.time())
            if self._leaves_doubt(this, result):
                # A full pass takes a twentieth of this time or less, so it seldom delays a repair.
                objects = sum(self.result["summary"].values()) if self.result else 0
                self._stale_at = min(self._stale_at, time.monotonic() + 0.5 + objects / 1000)
            self._dispatch(time.monotonic())
        self._wake()

    def _release_unused(self, this: Pass) -> None:
        self._shared.fights.forget_old()
        for client in self.session.watching:
            if not this.failures:  # Otherwise the pass may have ended before it read everything.
                client.cache.keep_only(this.reads.informers)
            if not self._shared.cached:
                # No second pass could take over from one that hung on a connection that died while idle.
                client.transport.close_idle()

    def _schedule_next(self, this: Pass, result: Obj) -> None:
        now, pauses = time.monotonic(), [math.inf]
        self.result, self._rested_at = result, now
        self._retry = min(max(2 * self._retry, _FIRST_RETRY), _MAX_RETRY) if result.get("failed") else 0.0
        if self._retry:
            pauses.append(self._retry)
        if this.next_run_at is not None:
            pauses.append(this.next_run_at - time.time())
        if this.reads.unwatched:
            pauses.append(POLL_SECONDS)
            for plural in sorted(resource.plural for resource in this.reads.unwatched):
                self.journal.warn_once(
                    f"Cannot watch {plural}, so they are read every {POLL_SECONDS:g} s."
                    f" Grant the verbs list and watch on them, cluster-wide if they are in many namespaces."
                )
        self._due_at = min(self._due_at, now + min(pauses))

    def _leaves_doubt(self, this: Pass, result: Obj) -> bool:
        """Whether a full pass must follow. A plain update changes neither the role's state nor its counts."""
        if this.abandoned or (this.overlapped and result["changed"]):
            return True
        if this.focus is None:
            return False
        had_problems = this.began_with_problems or self._has_problems
        actions = {outcome.action for outcome in this.outcomes}
        plain = actions and actions <= {UPDATED, UNCHANGED}
        return bool(had_problems or this.failures or this.reads.unwatched or not plain)

    def _rescue_stuck_passes(self, now: float) -> None:
        """A silent server would hold a pass for `request_timeout`, and other clusters with it."""
        stuck = [one for one in self._running if not one.abandoned and now - one.last_progress > _PROBE_AFTER]
        if not (stuck and self._shared.cached):
            return
        waiting = [client for client in self.session.watching if now - client.waiting_since > _PROBE_AFTER]
        if len(self.session.clients) > 1:
            for client in waiting:
                client.probe()
        hopeless = [one for one in waiting if one.is_down or now - one.waiting_since > _ABANDON_AFTER]
        # Only once for each outage. If the next pass hangs as well, the server is slow and not silent.
        if hopeless and not any(one.abandoned for one in self._running):
            for client in hopeless:
                client.transport.close_idle()
            for one in stuck:
                one.abandoned = True
            self._stale_at = 0.0
