"""Orders a run's writes so that no copy goes back to an older value, however runs overlap.

A write is guarded by the copy's resourceVersion, and its value is read from the source after that version was
read. Whoever wrote that version had read the source earlier still, so our value is at least as new as theirs.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Callable, NamedTuple

from .._engine.admission import MAX_RECORDING_WRITES
from .._engine.apply import unless_dependency_failed
from .._engine.change import CREATED, DELETED, FAILED, UPDATED, Change, Plan
from .._engine.names import grouped
from .._engine.read import Found
from .._kube.errors import Failure
from .._kube.resources import Obj, Ref
from .plan import CopyPlan
from .snapshot import Snapshot


class Round(NamedTuple):
    number: int
    outcomes: Sequence[Change]  # Of the round before.


class Writes:
    """What has been written so far, and what must follow. `read_now` reads a source from the server."""

    def __init__(self, snapshot: Snapshot, plan: CopyPlan, read_now: Callable[[Ref], Found]) -> None:
        self._snapshot, self._destinations, self._read_now = snapshot, snapshot.destinations, read_now
        self._latest = dict(plan.planners)
        # The planner that last decided each copy. It knows the version of the source that the copy got.
        self._planner_of = {
            ref: plan.planners[rule]
            for ref, rule in self._destinations.rule_for.items()
            if ref in plan.changes
        }
        self._refs_of = self._destinations.by_rule()
        self._readers_of = grouped((source, rule) for rule in self._refs_of for source in rule.reads)
        self.refused_clusters: set[str] = set()
        self.failed: set[Ref] = set()
        self.outcomes: dict[Ref, Change] = {}  # For each copy, all of this run's writes as one outcome.

    def batches(self, changes: Iterable[Change]) -> Iterator[list[Change]]:
        """One batch for each link of the chains, planned from what was stored for the batch before."""
        levels: dict[int, dict[Ref, Change]] = {}

        def add(more: Iterable[Change]) -> None:
            for change in more:
                depth = self._destinations.depth[self._destinations.rule_for[change.ref]]
                levels.setdefault(depth, {})[change.ref] = change

        add(changes)
        while levels:
            batch = levels.pop(min(levels))
            yield list(batch.values())
            written = [ref for ref, change in batch.items() if change.writes and ref not in self.failed]
            add(self._plan_again(written, {ref: self.outcomes[ref].current for ref in written}))

    def record(self, previous: Round | None, outcomes: Sequence[Change]) -> Round:
        for outcome in outcomes:
            earlier = self.outcomes.get(outcome.ref)
            if outcome.action == FAILED:
                self.failed.add(outcome.ref)
            if earlier and outcome.bookkeeping and outcome.action != FAILED and outcome.current:
                self.outcomes[outcome.ref] = replace(earlier, stored=outcome.current)
            else:
                self.outcomes[outcome.ref] = outcome
        return Round(previous.number + 1 if previous else 0, outcomes)

    def plan(self, batch: Sequence[Change], current: Round, now: float, *, check_mode: bool) -> Plan:
        """First the batch, and then the writes that record what a webhook made of it."""
        if current.number:
            done = () if check_mode or current.number > MAX_RECORDING_WRITES else current.outcomes
            batch = [change for one in done if (change := self._planner_of[one.ref].record_admission(one))]
        return Plan([self._prepared(change) for change in batch], again_at=now if batch else None)

    def written_sources(self) -> set[Ref]:
        """The sources, outside any chain, of the copies that were written."""
        rules = self._destinations.with_upstream(ref for ref, one in self.outcomes.items() if one.writes)
        return {ref for rule in rules for ref in rule.reads if ref not in self._destinations.rule_for}

    def corrections(self, sources: Mapping[Ref, Found]) -> Iterator[Change]:
        """The writes for sources that changed while their copies were written.

        The guard misses two cases: a newer copy came and went before our create, and the source went back to
        the copy's value before our update.
        """
        read = {ref: source for ref, source in sources.items() if not isinstance(source, Failure)}
        return self._plan_again([ref for ref in read if read[ref] != self._snapshot.objects[ref]], read)

    def decide(self, ref: Ref, found: Obj | None) -> Change:
        return self._planner_of[ref].decide(ref, found)

    def _plan_again(self, changed: Iterable[Ref], sources: Mapping[Ref, Found]) -> Iterator[Change]:
        """For the copies of the changed sources, as last seen. One that has an outcome gets only a write."""
        for rule in dict.fromkeys(rule for ref in changed for rule in self._readers_of.get(ref, ())):
            planner = self._latest[rule] = self._latest[rule].with_sources(sources)
            for ref in self._refs_of[rule]:
                if ref.cluster in self.refused_clusters or ref in self.failed:
                    continue
                earlier = self.outcomes.get(ref)
                change = planner.plan(ref, earlier.current if earlier else self._snapshot.objects.get(ref))
                if change.writes or not earlier:
                    self._planner_of[ref] = planner
                    yield change

    def _prepared(self, change: Change) -> Change:
        change = unless_dependency_failed(change, self.failed)
        if not change.writes:
            return change
        replan = partial(self._replan, change.ref, change.before if change.recreate else None)
        return replace(self._reported_once(change), replan=replan)

    def _replan(self, ref: Ref, replaced: Obj | None, found: Obj | None) -> Change:
        """Called after a conflict, once the copy has been read again."""
        rule = self._destinations.rule_for[ref]
        planner = self._latest[rule].with_sources({one: self._read_now(one) for one in rule.reads})
        self._latest[rule] = self._planner_of[ref] = planner
        if replaced and found and found["metadata"]["uid"] != replaced["metadata"]["uid"]:
            planner = planner._replace(replaced=replaced)
        return self._reported_once(planner.decide(ref, found))

    def _reported_once(self, change: Change) -> Change:
        earlier = self.outcomes.get(change.ref)
        repeated = earlier is not None and earlier.action in (CREATED, UPDATED) and change.action != DELETED
        return replace(change, bookkeeping=True) if repeated else change
