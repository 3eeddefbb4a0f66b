"""Lets one restart group change at a time, within a run and across runs."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from ..engine.change import Change
from ..engine.entry import Run
from ..engine.timestamps import parse_time
from ..kube.client import Client
from ..kube.errors import ApiError, Failure
from ..kube.resources import CONFIG_MAP, Obj, Ref
from .gate import Gate
from .plan import is_ours
from .turns import RECORD_NAME, Turn, ended, record_of, seconds_to_wait, turn_in

MAX_TURNS_LOST = 50
POLL_SECONDS = 1.0
_RACED = ("Contended", "AlreadyExists", "NotFound")
_NO_NAMESPACE = ("NamespaceMissing", "NamespaceTerminating")


class Restarts:
    """Call `begin` before a group's writes, and `end` after them. It sends nothing until then, and nothing in check mode."""

    def __init__(self, run: Run, gate: Gate, namespace: str) -> None:
        self._run = run
        self._gate = gate
        self._ref = Ref(CONFIG_MAP, namespace, RECORD_NAME)
        self._started = time.monotonic()
        self._wrote_at: float | None = None
        self._first_seen: dict[str, float] = {}  # By the record's resourceVersion.
        self._held: tuple[Obj, Turn, Turn | None] | None = None  # The record as we wrote it, our turn, and the one before.

    def begin(self, group: str) -> None:
        """Returns once the gate has been asked in the group's turn. Raises `Failure` if the group may not go on."""
        if self._run.check_mode or self._gate.is_closed:
            return
        if self._wrote_at is not None:
            self._settle_since(self._wrote_at, group)
        try:
            self._take_turn(group)
        except Failure as failure:
            if failure.reason in _NO_NAMESPACE:
                return
            if not _is_lasting(failure):
                raise Failure(failure.reason, f"Not changed, because {self._ref} could not be used. {failure.message}") from None
            self._go_unrecorded(group, failure)

    def end(self, outcomes: Sequence[Change]) -> None:
        wrote = any(outcome.writes or outcome.touched for outcome in outcomes)
        if wrote:
            self._wrote_at = time.monotonic()
        held, self._held = self._held, None
        if held is None:
            return
        record, mine, previous = held
        # A turn that stays open only makes the next group wait longer.
        with suppress(Failure):
            if wrote:
                self._end_turn(record, mine)
            else:
                self._store(previous, record)

    def _take_turn(self, group: str) -> None:
        raced = 0
        waited_for: set[Turn] = set()
        while raced + len(waited_for) < MAX_TURNS_LOST:
            record = self._read()
            last = turn_in(record)
            seen = self._first_seen.setdefault(record["metadata"]["resourceVersion"] if record else "", time.monotonic())
            if last and (wait := seconds_to_wait(last, group, self._gate.settle, self._now(), time.monotonic() - seen)):
                waited_for.add(last)
                self._sleep(min(wait, POLL_SECONDS) if last.writing else wait, group)
                continue
            # The write below succeeds only if the record is as we read it, so no group has changed since this answer.
            if not self._gate.verdict(again=True).safe:
                return
            mine = Turn(group, self._stamp(), writing=True)
            try:
                self._held = self._store(mine, record), mine, last
                return
            except Failure as failure:
                if failure.reason not in _RACED:
                    raise
                raced += 1
        raise Failure("Contended", "Other runs kept taking the turn; run again.")

    def _end_turn(self, record: Obj | None, mine: Turn) -> None:
        for _attempt in range(MAX_TURNS_LOST):
            try:
                stored = self._store(ended(mine, turn_in(record), self._stamp()), record)
                self._first_seen[stored["metadata"]["resourceVersion"]] = time.monotonic()
                return
            except Failure as failure:
                if failure.reason not in _RACED:
                    raise
                record = self._read()

    def _go_unrecorded(self, group: str, failure: Failure) -> None:
        """The run before this one could leave no record either, so it may have changed a group just now."""
        if self._gate.verdict(again=True).safe and self._gate.settle:
            self._run.warnings.append(
                f"{self._ref} cannot record restarts, so every gated change waits out etcd.settle, and runs that overlap do "
                f"not see each other. {failure.message}"
            )
            self._settle_since(self._started, group)
            self._gate.verdict(again=True)

    def _settle_since(self, moment: float, group: str) -> None:
        self._sleep(max(0, moment + self._gate.settle - time.monotonic()), group)

    def _sleep(self, seconds: float, group: str) -> None:
        self._run.progress.start(f"letting etcd settle before {group} changes")
        time.sleep(seconds)

    def _read(self) -> Obj | None:
        record = self._client.get(self._ref, fresh=True)
        if record and not is_ours(record):
            raise Failure("Conflict", "A ConfigMap of that name is someone else's.")
        return record

    def _store(self, turn: Turn | None, observed: Obj | None) -> Obj:
        write = self._client.replace if observed else self._client.create
        return write(self._ref, record_of(self._ref, turn, observed))

    def _now(self) -> float | None:
        """The earliest that the API server's clock can show."""
        return None if self._clock_offsets is None else time.monotonic() + self._clock_offsets[0]

    def _stamp(self) -> int | None:
        """The latest that it can show, so that rounding never shortens a wait."""
        return None if self._clock_offsets is None else math.ceil(time.monotonic() + self._clock_offsets[1])

    @cached_property
    def _clock_offsets(self) -> tuple[float, float] | None:
        """Machines that run playbooks may disagree on the time. The server tells its own, in whole seconds, in a dry run."""
        probe, sent = self._ref._replace(name=f"{RECORD_NAME}-clock"), time.monotonic()
        try:
            answer = self._client.create(probe, record_of(probe, None, None), dry_run=True)
        except Failure:
            return None
        created = parse_time(answer["metadata"].get("creationTimestamp"))
        return (created.timestamp() - time.monotonic(), created.timestamp() + 1 - sent) if created else None

    @cached_property
    def _client(self) -> Client:
        connection = self._run.client.connection
        if not connection.primary:
            return self._run.client
        # If the record named the Ansible Operator's resource, each write to it would start another run.
        self._run.add_cluster(RECORD_NAME, replace(connection, primary=""))
        return self._run.client_for(RECORD_NAME)


def _is_lasting(failure: Failure) -> bool:
    """A missing right, a quota or a policy, as opposed to an outage."""
    return not failure.maybe_applied and (
        failure.reason == "Conflict" or (isinstance(failure, ApiError) and failure.status in (400, 403, 422))
    )
