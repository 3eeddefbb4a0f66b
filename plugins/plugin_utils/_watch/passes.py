"""One pass of a role: a `Run` whose readers watch, and whose writes can be stopped."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Callable, NamedTuple, cast

from ...module_utils._engine.change import FAILED, Change
from ...module_utils._engine.read import Reader
from ...module_utils._engine.run import Entry, Progress, Run
from ...module_utils._engine.session import Session
from ...module_utils._kube.client import Client
from ...module_utils._kube.files import Files
from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import Obj, Ref, Resource
from ...module_utils._runner import complete, validate
from .fights import Fights
from .journal import Journal
from .reader import Reads, WatchingReader
from .session import OfflineSession, WatchingClient, WatchSession, interrupted

_CONTENDED = "Another writer keeps changing it back, so it is repaired less and less often; stop that writer."


class Job(NamedTuple):
    """A module with its validated options."""

    entry: Entry
    options: Obj
    environ: Mapping[str, str]
    files: Mapping[str, str]

    @classmethod
    def of(cls, entry: Entry, arguments: Obj, settings: Obj) -> Job:
        """Takes what `ModuleRunner.prepare` returns. Raises `InvalidInput`."""
        options = validate(entry.argument_spec, arguments, mutually_exclusive=entry.mutually_exclusive)
        return cls(entry, options, {**os.environ, **settings["environment"]}, settings["files"])

    def run_settings(self, *, check_mode: bool) -> Obj:
        return {"check_mode": check_mode, "diff": False, "environ": self.environ, "files": Files(self.files)}

    def run_once(self, session: Session) -> tuple[Run, Obj]:
        """Writes nothing."""
        run = Run(session, **self.run_settings(check_mode=True), progress=Progress(), read_only=True)
        run.options = self.options
        return run, complete(self.entry, run, partial(self.entry.main, run))

    def check(self) -> None:
        """Raises what the module would refuse before its first request."""
        # A module reads its operator resource before it looks at its other options.
        for options in (self.options, {**self.options, "operator": None}):
            run, _result = self._replace(options=options).run_once(OfflineSession())
            for failure in run.failures:
                if failure.reason in (Reason.INVALID_INPUT, Reason.LIBRARY_MISSING):
                    raise failure
            if not self.options.get("operator"):
                return


@dataclass
class Shared:
    """What all passes of one role have in common."""

    session: WatchSession
    journal: Journal
    cached: Mapping[Resource, str]
    holds_lease: Callable[[], bool]
    check_mode: bool
    fights: Fights = field(default_factory=Fights)


class _Heartbeat(Progress):
    """Notes when the run last made progress."""

    last: float

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).update({name: value, "last": time.monotonic()})


class Pass(Run):
    """Without a `focus` it is a full pass, whose result is the role's."""

    resumes = True

    def __init__(self, job: Job, shared: Shared, focus: Set[Ref] | None) -> None:
        self._job, self._shared, self._heartbeat = job, shared, _Heartbeat()
        settings = job.run_settings(check_mode=shared.check_mode)
        super().__init__(shared.session, **settings, progress=self._heartbeat)
        self.options, self.focus = job.options, focus
        self.reads = Reads()
        self.abandoned = False  # It hangs, and another pass has taken over.
        self.overlapped = False
        self.began_with_problems = False  # It may then leave out a cluster that comes back meanwhile.
        self.recreating: set[Ref] = set()
        if focus is not None:
            self.result["conditions"] = []  # A pass over some objects cannot vouch for the others.

    @property
    def last_progress(self) -> float:
        return max(self._heartbeat.last, self._shared.session.asleep_until)

    def complete(self) -> Obj:
        return complete(self._job.entry, self, partial(self._job.entry.main, self))

    def reader_for(self, cluster: str) -> Reader:
        client = cast(WatchingClient, self.client_for(cluster))
        return WatchingReader(client, client.cache, self.reads, self._shared.cached, start=self.focus is None)

    def apply(self, changes: Sequence[Change]) -> list[Change]:
        outcomes = super().apply(changes)
        if not self.abandoned:
            self._shared.journal.report(one for one in outcomes if self.check_mode or not one.writes)
        return outcomes

    def _write(self, cluster: str, changes: Sequence[Change]) -> list[Change]:
        """Prints each cluster's writes when they end, whatever the other clusters do."""
        outcomes = super()._write(cluster, changes)
        self._shared.journal.report(outcome for outcome in outcomes if outcome.writes)
        return outcomes

    def _write_one(self, client: Client, change: Change) -> Change:
        shared = self._shared
        if change.recreate:
            self.recreating.add(change.ref)  # Before the check below, so that a stop cannot miss it.
        try:
            if self.abandoned or shared.session.stopping.is_set() or not shared.holds_lease():
                return change.instead(FAILED, Reason.INTERRUPTED, interrupted().message)
            if pause := shared.fights.pause_for(change):
                self.run_again_by(time.time() + pause)
                return change.instead(FAILED, Reason.CONTENDED, _CONTENDED)
            outcome = super()._write_one(client, change)
        finally:
            self.recreating.discard(change.ref)
        if outcome.writes:
            shared.fights.record(outcome)
        return outcome
