"""Carries out a rollout. Each round reads the clusters afresh and takes the one step that is due.

So a run that finishes a killed one takes the same path as any other. Under watch a run never waits: it leaves
the wait in `Memory` for the next run to look at, and other copies are repaired meanwhile.
"""

from __future__ import annotations

import secrets
import threading
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from .._engine.change import FAILED, SKIPPED, Change
from .._engine.loop import converge
from .._engine.names import first_few
from .._engine.read import Found
from .._engine.run import Run
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Ref
from .destinations import place_of
from .observe import Clusters
from .observe_workloads import WorkloadWatch
from .payload import Payload
from .plan import CopyPlan
from .plan_rollout import (
    Schedule,
    awaited_workloads,
    governed,
    plan_begin,
    plan_failure,
    plan_finish,
    plan_rollback,
    plan_schedule,
    restorable,
    same_value,
    to_restart_for,
)
from .plan_wait import Verdict, Workloads, plan_wait
from .reconcile_copies import Worker
from .records import Record, by_failure, discard, read_record
from .spec import RolloutOptions, Rule, Spec

# A source that keeps changing, or another writer, would otherwise keep a run going for ever.
_MAX_WRITES_OF_A_COPY = 3
_LOOK_AGAIN_SECONDS = 0.5


@dataclass
class _Wait:
    copies: Mapping[Ref, Found] = field(repr=False)  # As they were when the wait began.
    payloads: dict[Rule, Payload | Failure | None] = field(repr=False)
    workloads: dict[Ref, set[Ref]]
    watch: WorkloadWatch
    verdict: Verdict
    is_rollback: bool


@dataclass
class Memory:
    """What a session keeps between runs. Losing it only means that a wait is repeated."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    wait: _Wait | None = None
    schedule: Schedule | None = None
    # The copies whose consumers were seen to be ready, with the value that they then had.
    proven: dict[Ref, Found] = field(default_factory=dict, repr=False)


class Rollout:
    """One run's part in a rollout."""

    def __init__(self, run: Run, spec: Spec, options: RolloutOptions, memory: Memory) -> None:
        self._run, self._spec, self._options, self._memory = run, spec, options, memory
        self._worker = self._new_worker()
        self._writes: Counter[Ref] = Counter()
        self._restored: set[Ref] = set()
        self._new_failures: list[Record] = []  # They hold for this run even if they could not be stored.
        self._unrecovered: Sequence[Ref] = ()
        self._waves: list[set[Ref]] = []  # Those that this run has written.
        self._upcoming: list[set[Ref]] = []
        self._completed = 0

    def advance(self, plan: CopyPlan) -> bool:
        """`plan` is that of this run's other copies. True if nothing is left to roll out."""
        memory, left = self._memory, plan.deferred
        with memory.lock:
            try:
                while True:
                    ended = self._end_of_wait(plan)
                    if memory.wait:
                        break
                    schedule = self._observe(ended)
                    plan, left = self._worker.plan, self._worker.plan.deferred
                    if not self._step(schedule, ended, left):
                        break
            except BaseException:
                self._drop_wait()
                raise
            return self._report(left)

    def _new_worker(self) -> Worker:
        clusters = Clusters(self._run.reader_for).live()
        return Worker(
            self._run, self._spec, clusters, dict.fromkeys(self._spec.clusters), threading.Barrier(1)
        )

    def _observe(self, ended: _Wait | None) -> Schedule:
        self._run.progress.start("reading")
        worker = self._worker = self._new_worker()
        worker.observe_rollout(self._new_failures)
        snapshot, schedule = worker.snapshot, plan_schedule(self._spec, worker.snapshot, worker.plan)
        if ended and not ended.verdict.unread:
            # The wait's verdict does not apply to a copy that another run has changed meanwhile.
            same = {ref for ref, was in ended.copies.items() if same_value(was, snapshot.objects.get(ref))}
            if ended.is_rollback:
                self._unrecovered = sorted(ended.verdict.faults)
                self._restored.update(ended.copies)
                self._apply_to_records(plan_finish(snapshot, schedule.held.intersection(ended.copies)))
            elif ended.verdict.faults:
                self._record_failure(ended, same - worker.plan.deferred.keys() - schedule.held, schedule)
            else:
                self._memory.proven.update(ended.copies)
            schedule = plan_schedule(self._spec, snapshot, worker.plan)
        self._memory.schedule = schedule
        return schedule

    def _step(self, schedule: Schedule, ended: _Wait | None, left: dict[Ref, Change]) -> bool:
        """Takes the step that is due, and takes what it writes out of `left`. True if another may follow."""
        run, snapshot, proven = self._run, self._worker.snapshot, self._memory.proven
        run.apply(
            [one for ref in governed(snapshot) if (one := self._worker.plan.changes[ref]).action == FAILED]
        )
        if ended and (unread := ended.verdict.unread):
            cause = "The rollout has stopped, as its workloads could not be read; the next run waits again."
            run.failures.append(Failure(unread.reason, f"{cause} {unread.message}"))
            return False
        if not self._apply_to_records([discard(record) for record in schedule.stale]):
            return False
        if self._options.rolls_back and self._roll_back(schedule.held - self._restored):
            return True
        if not self._new_failures:
            self._upcoming = schedule.waves
        if run.check_mode:
            self._waves, self._upcoming, self._completed = schedule.waves, [], len(schedule.waves)
            self._write(schedule.written.union(schedule.rest, *schedule.waves), left, schedule)
            return False
        objects = snapshot.objects
        if unproven := {
            ref
            for ref in schedule.written
            if ref not in proven or not same_value(proven[ref], objects.get(ref))
        }:
            if not self._worker.write_turn(unproven):
                return False
            self._begin_wait({ref: objects.get(ref) for ref in unproven}, is_rollback=False)
            return True
        if not self._new_failures:
            self._completed = len(self._waves)
        if schedule.waves:
            self._waves, self._upcoming = [*self._waves, schedule.waves[0]], schedule.waves[1:]
            return self._write(schedule.waves[0], left, schedule)
        # The records go before `rest` is written. A write there may keep failing for weeks, and a workload
        # that breaks in that time must not cause a rollback.
        finished = self._apply_to_records(plan_finish(snapshot, schedule.written))
        proven.clear()
        return finished and bool(schedule.rest) and self._write(schedule.rest, left, schedule)

    def _write(self, copies: set[Ref], left: dict[Ref, Change], schedule: Schedule) -> bool:
        run, worker = self._run, self._worker
        self._writes.update(copies)
        if restless := sorted(ref for ref in copies if self._writes[ref] > _MAX_WRITES_OF_A_COPY):
            cause = (
                f"The rollout has stopped, as {first_few(restless)} or a source keeps changing; run again."
            )
            run.failures.append(Failure(Reason.CONTENDED, cause))
            return False
        stopped = {worker.snapshot.destinations.rule_for[ref] for ref in schedule.held}.union(
            schedule.blocked
        )
        # Check mode has no later round, in which it could release the copies further along a chain.
        going = {ref for ref, rule in governed(worker.snapshot).items() if rule not in stopped}
        worker.release(going if run.check_mode else copies)
        stores, unready = plan_begin(
            self._spec, worker.snapshot, (worker.plan.changes[ref] for ref in copies)
        )
        if unready:
            run.warnings.append(
                f"Not ready before the change, so not waited for: {first_few(unready, shown=20)}."
            )
        if not self._apply_to_records(stores):
            return False
        for ref in copies:
            self._memory.proven.pop(ref, None)
            left.pop(ref, None)
        return worker.write_turn(copies)

    def _roll_back(self, held: set[Ref]) -> bool:
        """True if it has begun to wait for the restored copies' consumers."""
        worker = self._worker
        if not (records := restorable(self._spec, worker.snapshot, held)):
            return False
        self._restored.update(records)
        outcomes = self._run.apply(plan_rollback(self._spec, worker.snapshot, records, secrets.token_hex()))
        unfinished = worker.restart_consumers(
            {one.ref: to_restart_for(one, records[one.ref]) for one in outcomes}
        )
        restored = {
            one.ref: one.current for one in outcomes if one.action != FAILED and one.ref not in unfinished
        }
        if self._run.check_mode or not restored:
            return False
        self._begin_wait(restored, is_rollback=True)
        return True

    def _begin_wait(self, copies: Mapping[Ref, Found], *, is_rollback: bool) -> None:
        worker = self._worker
        workloads = awaited_workloads(worker.snapshot, copies)
        rules = {worker.snapshot.destinations.rule_for[ref] for ref in copies}
        payloads = {rule: worker.plan.planners[rule].payload for rule in rules}
        watch = WorkloadWatch(Clusters(self._run.reader_for).live(), workloads, self._options.timeout)
        self._memory.wait = _Wait(
            copies, payloads, workloads, watch, Verdict(waiting=[*workloads]), is_rollback
        )

    def _end_of_wait(self, plan: CopyPlan) -> _Wait | None:
        """The wait, if it has ended with a verdict."""
        if (wait := self._memory.wait) is None:
            return None
        if any(_is_new_value(plan, rule, payload) for rule, payload in wait.payloads.items()):
            self._drop_wait()  # Someone has corrected the source, so the old value needs no verdict.
            return None

        def look(seen: Workloads, now: float) -> Verdict:
            verdict = wait.verdict = plan_wait(wait.verdict, seen, self._options.timeout, now)
            if verdict.waiting and self._run.resumes:
                return replace(verdict, again_at=None, next_run_at=now + _LOOK_AGAIN_SECONDS)
            return verdict

        converge(self._run, lambda _earlier, _outcomes: wait.watch.read(wait.verdict.waiting), look)
        if wait.verdict.waiting:
            return None
        self._drop_wait()
        return wait

    def _drop_wait(self) -> None:
        if self._memory.wait:
            self._memory.wait.watch.close()
        self._memory.wait = None

    def _record_failure(self, wait: _Wait, current: set[Ref], schedule: Schedule) -> None:
        faults = {ref: fault for ref, fault in wait.verdict.faults.items() if wait.workloads[ref] <= current}
        if not faults:
            return
        words = {ref: f"{fault.reason}: {fault.message}" for ref, fault in faults.items()}
        self._run.apply(
            [
                Change(FAILED, ref, reason=Reason.ROLLOUT_FAILED, cause=fault.reason, message=words[ref])
                for ref, fault in faults.items()
            ]
        )
        worst = min(faults, key=lambda ref: (faults[ref].is_starting, ref))
        notes = {"failure": secrets.token_hex(6), "cause": f"{worst}: {words[worst]}"[:600]}
        blamed = {copy for ref in faults for copy in wait.workloads[ref]}
        snapshot = self._worker.snapshot
        stores = plan_failure(self._spec, snapshot, self._worker.plan, schedule, blamed, notes)
        self._new_failures += filter(None, (read_record(one.ref, one.after) for one in stores))
        snapshot.records.update(((one.copy, one.state), one) for one in self._new_failures)
        self._apply_to_records(stores)

    def _apply_to_records(self, changes: Sequence[Change]) -> bool:
        """Also keeps the snapshot's records up to date. True unless a change failed."""
        outcomes, records = self._run.apply(changes), self._worker.snapshot.records
        for outcome in (one for one in outcomes if one.action != FAILED):
            if before := read_record(outcome.ref, outcome.before):
                records.pop((before.copy, before.state), None)
            if record := read_record(outcome.ref, outcome.current):
                records[record.copy, record.state] = record
        return all(outcome.action != FAILED for outcome in outcomes)

    def _report(self, left: dict[Ref, Change]) -> bool:
        run, wait, schedule = self._run, self._memory.wait, cast(Schedule, self._memory.schedule)
        waves = [
            sorted({"/".join(filter(None, place_of(ref))) for ref in wave})
            for wave in self._waves + self._upcoming
        ]
        run.result["rollout"] = {"waves": waves, "completed": self._completed}
        for records in by_failure(schedule.failures):
            run.failures.append(Failure(Reason.ROLLOUT_FAILED, self._explain(records, schedule.unrestored)))
        for rule, failure in schedule.blocked.items():
            run.failures.append(
                Failure(failure.reason, f"The rollout of {rule.field} has stopped. {failure.message}")
            )
        skips = []
        for ref in {*left, *(wait.copies if wait else ())}:
            reason, message = Reason.ROLLOUT_STOPPED, "Not written, as the rollout has stopped."
            if ref in schedule.held:
                reason, message = Reason.ROLLOUT_FAILED, "Held back, as this value failed its rollout."
            elif wait:
                reason, message = Reason.ROLLOUT_WAITING, "The rollout waits for a wave's workloads."
            skips.append(Change(SKIPPED, ref, reason=reason, message=message))
        run.apply(skips)
        return not (skips or schedule.failures or schedule.blocked)

    def _explain(self, records: Sequence[Record], unrestored: Collection[Ref]) -> str:
        blamed = next(record for record in records if record.notes.get("blamed"))
        is_new = any(one.notes["failure"] == blamed.notes["failure"] for one in self._new_failures)
        if not self._options.rolls_back:
            state = "Later waves are untouched."
        elif self._memory.wait and self._memory.wait.is_rollback:
            state = "It is being rolled back."
        elif unrestored:
            state = f"It is not rolled back at {first_few(sorted(unrestored))}."
        elif self._unrecovered:
            state = f"The copies are rolled back, but {first_few(self._unrecovered)} did not recover."
        else:
            state = "The copies and their consumers are rolled back."
        # The cluster comes before the command, so that a shortened message never has the command alone.
        where = f" in cluster {blamed.copy.cluster}" if blamed.copy.cluster else ""
        command = f"kubectl delete secret -n {blamed.copy.namespace} {blamed.obj['metadata']['name']}"
        value = "The value" if is_new else "In an earlier run, the value"
        return (
            f"RolloutFailed: {value} failed its wave. {state}"
            f" It is not tried again until the source changes; to force it, run{where} `{command}`."
            f" The cause: {blamed.notes.get('cause')}"
        )


def _is_new_value(plan: CopyPlan, rule: Rule, earlier: Payload | Failure | None) -> bool:
    payload = plan.planners[rule].payload if rule in plan.planners else None
    return isinstance(payload, Payload) and isinstance(earlier, Payload) and payload.body != earlier.body
