"""The lock that lets one group of etcd members restart at a time, within a run and across runs.

A ConfigMap records whose turn it is, or was last. Its name is fixed, so runs find it with no right to list.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from .._engine.ownership import owner_labels, owning_module
from .._engine.times import parse_time
from .._engine.write import CONFLICT_REASONS
from .._kube.client import Client
from .._kube.errors import ApiError, Failure
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, Obj, Ref
from .gate import Gate

RECORD_NAME = "reconcile-kube-restart"
# A run that has neither renewed nor ended its turn for this long is taken to have been killed.
WRITING_SECONDS = 30
RENEW_SECONDS = 2.0
_POLL_SECONDS = 1.0
_MAX_RACES = 50
_MODULE = "target_config"  # In the record's labels, whichever module holds the lock.


class Turn(NamedTuple):
    group: str
    at: int | None  # Unix time by the API server's clock; None if that could not be read.
    writing: bool  # The group's writes have begun, and have not been seen to end.
    holder: str = ""  # The run of a rollout. It shares its turn with nobody, not even its own group.


class RestartLock:
    """Call `acquire` until it returns 0, `renew` before each write, and then `release`. It never sleeps."""

    def __init__(
        self,
        client: Callable[[], Client],
        namespace: str,
        gate: Gate | None,
        settle: float,
        warnings: list[str],
        holder: str = "",
    ) -> None:
        """A rollout gives a `holder` and no `gate`. It asks etcd itself, once it has the lock."""
        self._holder = holder
        self._client, self._gate, self._settle, self._warnings = client, gate, settle, warnings
        self._ref = Ref(CONFIG_MAP, namespace, RECORD_NAME)
        self._started = time.monotonic()
        self._settled_at = 0.0  # When our own last restart has settled, whatever the record says.
        self._first_seen: dict[str, float] = {}  # By the record's resourceVersion.
        self._waited_for: set[str] = set()
        self._mutex = threading.Lock()
        # While we hold the lock: our group, the record as we last saw it, and the turn that ours replaced.
        self._group = ""
        self._record: Obj | None = None
        self._replaced: Turn | None = None
        self._renewed_at = 0.0

    def acquire(self, group: str) -> float:
        """The seconds to wait before calling again, or 0 once the gate has been asked in the group's turn."""
        if self._gate and self._gate.is_closed:
            return 0
        if (wait := self._settled_at - time.monotonic()) > 0:
            return wait
        try:
            return self._take_turn(group)
        except Failure as failure:
            if self._gate is None:
                raise self._unusable(failure) from None
            if failure.reason in (Reason.NAMESPACE_MISSING, Reason.NAMESPACE_TERMINATING):
                return 0  # The group's own writes will report it.
            if not _is_permanent(failure):
                raise self._unusable(failure) from None
            if not (self._gate.verdict(again=True).safe and self._settle):
                return 0
            self._warnings.append(
                f"{self._ref} cannot record restarts, so every gated change waits out etcd.settle, and runs "
                f"that overlap do not see each other. {failure.message}"
            )
            # The run before this one could leave no record either, so it may have changed a group just now.
            return max(0, self._started + self._settle - time.monotonic())

    def renew(self) -> None:
        """Extends our turn, or raises `Failure` if it has ended. Safe to call from several threads."""
        with self._mutex:
            excludes_others = self._group and (self._settle or self._holder)
            if not excludes_others or time.monotonic() - self._renewed_at < RENEW_SECONDS:
                return
            started = time.monotonic()
            try:
                self._update(self._extended)
            except Failure as failure:
                raise self._unusable(failure) from None
            if time.monotonic() - started > WRITING_SECONDS:
                raise Failure(Reason.CONTENDED, "The turn ran out while it was being renewed; run again.")
            self._renewed_at = started

    def release(self, *, wrote: bool) -> None:
        if wrote:
            self._settled_at = time.monotonic() + self._settle
        # If this fails, the turn stays open, which only makes the next group wait longer.
        with suppress(Failure):
            if self._group and wrote:
                self._update(lambda found: ended(self._group, found, self._timestamp()))
            elif self._group and self._is_our_turn(turn_in(self._record)):
                self._store(self._replaced)
        self._group = ""
        self._waited_for.clear()

    def end_rollout(self) -> None:
        """Ends the turn that any task of the holder's run has taken. If this fails, the turn runs out."""
        with suppress(Failure):
            self._read()
            if (last := turn_in(self._record)) and last.holder == self._holder:
                self._store(Turn(last.group, self._timestamp(), writing=False))

    def _take_turn(self, group: str) -> float:
        for _race in range(_MAX_RACES - len(self._waited_for)):
            self._read()
            last = turn_in(self._record)
            if last and (
                wait := seconds_to_wait(
                    last, group, self._settle, self._now(), self._unchanged_for(), self._holder
                )
            ):
                # A turn in progress counts once, however often its holder renews it.
                self._waited_for.add(last.group if last.writing else f"{last.group} {last.at}")
                return min(wait, _POLL_SECONDS) if last.writing else wait
            # The write below succeeds only if the record is as we read it. So no other group can restart
            # between the gate's answer and our turn.
            if self._gate and not self._gate.verdict(again=True).safe:
                return 0
            started = time.monotonic()
            if self._store(Turn(group, self._timestamp(), True, self._holder)):
                self._group, self._replaced, self._renewed_at = group, last, started
                return 0
        raise Failure(Reason.CONTENDED, "Other runs kept taking the turn; run again.")

    def _extended(self, found: Turn | None) -> Turn:
        if not self._is_our_turn(found):
            raise Failure(
                Reason.CONTENDED, "Another restart group took the turn while this one was held up; run again."
            )
        return Turn(self._group, self._timestamp(), True, self._holder)

    def _is_our_turn(self, found: Turn | None) -> bool:
        return found is None or (found.group, found.holder) == (self._group, self._holder)

    def _update(self, next_turn: Callable[[Turn | None], Turn]) -> None:
        for _race in range(_MAX_RACES):
            if self._store(next_turn(turn_in(self._record))):
                return
            self._read()
            self._replaced = turn_in(self._record)
        raise Failure(Reason.CONTENDED, "Other runs keep changing it; run again.")

    def _read(self) -> None:
        record = self._client().get(self._ref, fresh=True)
        if record and owning_module(record) != _MODULE:
            raise Failure(Reason.CONFLICT, "A ConfigMap of that name is someone else's.")
        self._record = record

    def _store(self, turn: Turn | None) -> bool:
        """False if another run has written the record since we saw it."""
        write = self._client().replace if self._record else self._client().create
        try:
            self._record = write(self._ref, _record_of(self._ref, turn, self._record))
        except Failure as failure:
            if failure.reason not in CONFLICT_REASONS:
                raise
            return False
        self._unchanged_for()
        return True

    def _unchanged_for(self) -> float:
        """The seconds since this was first called for the record's present version."""
        version = self._record["metadata"]["resourceVersion"] if self._record else ""
        first_seen = self._first_seen.setdefault(version, time.monotonic())
        return time.monotonic() - first_seen

    def _unusable(self, failure: Failure) -> Failure:
        return Failure(
            failure.reason, f"Not changed, because {self._ref} could not be used. {failure.message}"
        )

    def _now(self) -> float | None:
        """The earliest time that the API server's clock can show."""
        return None if self._clock_offsets is None else time.monotonic() + self._clock_offsets[0]

    def _timestamp(self) -> int | None:
        """The latest time that the API server's clock can show, so that rounding never shortens a wait."""
        return None if self._clock_offsets is None else math.ceil(time.monotonic() + self._clock_offsets[1])

    @cached_property
    def _clock_offsets(self) -> tuple[float, float] | None:
        """Machines may disagree on the time, so we take the server's, in whole seconds, from a dry run."""
        probe, sent = self._ref._replace(name=f"{RECORD_NAME}-clock"), time.monotonic()
        try:
            response = self._client().create(probe, _record_of(probe, None, None), dry_run=True)
        except Failure:
            return None
        created = parse_time(response["metadata"].get("creationTimestamp"))
        return (created.timestamp() - time.monotonic(), created.timestamp() + 1 - sent) if created else None


def turn_in(record: Obj | None) -> Turn | None:
    data = (record or {}).get("data") or {}
    if "group" not in data:
        return None
    at = data.get("time", "")
    return Turn(
        data["group"],
        int(at) if at.isdecimal() and len(at) < 20 else None,
        data.get("state") != "written",
        data.get("holder", ""),
    )


def _record_of(ref: Ref, turn: Turn | None, observed: Obj | None) -> Obj:
    metadata = {**(observed["metadata"] if observed else {"namespace": ref.namespace, "name": ref.name})}
    metadata["labels"] = {**metadata.get("labels", {}), **owner_labels(_MODULE)}
    metadata.pop("ownerReferences", None)
    if turn is None:
        return {"metadata": metadata, "data": {}}
    data = {
        "group": turn.group,
        "time": str(turn.at or ""),
        "state": "writing" if turn.writing else "written",
        **({"holder": turn.holder} if turn.holder else {}),
    }
    return {"metadata": metadata, "data": data}


def seconds_to_wait(
    last: Turn | None, group: str, settle: float, now: float | None, unchanged_for: float, holder: str = ""
) -> float:
    """`now` is by the API server's clock. `unchanged_for` limits the wait if a recorded time is wrong."""
    if last is None or (holder and last.holder == holder):
        return 0
    exclusive = last.writing and (holder or last.holder)
    if not exclusive and (last.group == group or not settle):
        return 0
    age = unchanged_for if now is None or last.at is None else max(unchanged_for, now - last.at)
    return max(0, settle + (WRITING_SECONDS if last.writing else 0) - age)


def ended(group: str, found: Turn | None, at: int | None) -> Turn:
    """If another group took over while we wrote, both have changed, so every group must wait."""
    if found and found.holder:
        return found  # A rollout took over, and its turn ends later than ours.
    if found is None or found.group == group:
        return Turn(group, at, writing=False)
    return Turn("", at, found.writing)


def _is_permanent(failure: Failure) -> bool:
    """A missing right, a quota or a policy, as opposed to an outage."""
    refused = isinstance(failure, ApiError) and failure.status in (400, 403, 422)
    return not failure.maybe_applied and (refused or failure.reason == Reason.CONFLICT)
