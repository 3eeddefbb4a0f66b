"""Writes a plan's copies so that none goes back to an older value, however runs overlap.

A write is guarded by the copy's resourceVersion, and its value is read from the source after that version was read. Whoever
wrote that version had read the source earlier still, so the value is at least as new as the one that it replaces.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable, Set
from dataclasses import replace
from functools import partial

from ..engine.change import CREATED, DELETED, FAILED, UPDATED, Change
from ..engine.entry import Run
from ..engine.parallel import attempt
from ..kube.resources import Obj, Ref
from .copy_reader import FEW
from .observe import Observed, read_objects
from .plan import Plan, RulePlanner
from .rules import Rule

# One write records a webhook's change, and two more may follow as its answers show how the webhook behaves.
_MAX_RECORDING_WRITES = 3


def reread_sources(run: Run, observed: Observed, plan: Plan) -> bool:
    """Reads the sources of the planned writes again, now that the copies have been read. True if any has changed."""
    rule_for = observed.targets.rule_for
    rules = _with_upstream(observed, (rule_for[ref] for ref, change in plan.changes.items() if change.writes))
    by_depth: dict[int, set[Ref]] = {}
    for rule in rules:
        if rule.reads and rule.reads not in observed.read_after_copies:
            by_depth.setdefault(observed.targets.depth[rule], set()).add(rule.reads)
    changed = False
    # A source in a chain is a copy too, so it is read before its own source.
    for _depth, sources in sorted(by_depth.items(), reverse=True):
        for ref, source in read_objects(sorted(sources), run.client_for).items():
            if source != observed.objects[ref]:
                observed.objects[ref], changed = source, True
    return changed


def _with_upstream(observed: Observed, rules: Iterable[Rule]) -> set[Rule]:
    """The rules, those that write their sources, and so on."""
    found: set[Rule] = set()
    rule: Rule | None
    for rule in rules:
        while rule and rule not in found:
            found.add(rule)
            rule = observed.targets.rule_for.get(rule.reads) if rule.reads else None
    return found


class CopyWriter:
    def __init__(self, run: Run, observed: Observed, plan: Plan, refused_clusters: Set[str]) -> None:
        self._run, self._observed, self._refused_clusters = run, observed, refused_clusters
        self._rule_for = observed.targets.rule_for
        self._sources = {rule: _SourceReader(run, planner) for rule, planner in plan.planners.items()}
        # The planner that last decided each copy. It knows the version of the source that the copy was given.
        self._planners = {ref: plan.planners[self._rule_for[ref]] for ref in plan.changes}
        self._refs_of: dict[Rule, list[Ref]] = {}
        self._readers_of: dict[Ref | None, list[Rule]] = {}
        for ref in plan.changes:
            self._refs_of.setdefault(self._rule_for[ref], []).append(ref)
        for rule in self._refs_of:
            self._readers_of.setdefault(rule.reads, []).append(rule)
        self._failed: set[Ref] = set()
        # For each object, all of this run's writes as one outcome.
        self.outcomes: dict[Ref, Change] = {}

    def write(self, changes: list[Change]) -> None:
        """`changes` has the plan's changes, and the prunes."""
        self._write_chains(change for change in changes if change.ref in self._planners)
        if not self._run.check_mode:
            self._write_chains(self._catch_up())
        self._apply([change for change in changes if change.ref not in self._planners])

    def planner_of(self, ref: Ref) -> RulePlanner:
        return self._planners[ref]

    def _write_chains(self, changes: Iterable[Change]) -> None:
        """Each link of a chain is planned from what the server stored for the link before it."""
        depth = self._observed.targets.depth
        levels: dict[int, dict[Ref, Change]] = {}
        for change in changes:
            levels.setdefault(depth[self._rule_for[change.ref]], {})[change.ref] = change
        for level in range(max(depth.values(), default=0) + 1):
            batch = levels.get(level, {})
            self._record_admission(self._apply(list(batch.values())))
            for source, change in batch.items():
                if change.writes and source not in self._failed:
                    for rule in self._readers_of.get(source, ()):
                        following = self._plan_again(rule, self.outcomes[source].current)
                        levels.setdefault(level + 1, {}).update((one.ref, one) for one in following)

    def _catch_up(self) -> list[Change]:
        """The writes for sources that changed while their copies were written.

        The guard cannot see everything: a create does not know that a newer copy came and went, nor an update that the source
        went back to the copy's value. With many sources, only those are read again where a run itself deletes copies.
        """
        written = {self._rule_for[ref] for ref, outcome in self.outcomes.items() if outcome.writes}
        recreated = {self._rule_for[ref] for ref, outcome in self.outcomes.items() if outcome.recreate}
        if len({rule.reads for rule in written}) > FEW:
            written = {rule for rule in written if rule in recreated or rule.on_missing_source == "delete"}
        upstream = _with_upstream(self._observed, written)
        roots = {rule: rule.reads for rule in upstream if rule.reads and rule.reads not in self._rule_for}
        sources = read_objects(sorted(set(roots.values())), self._run.client_for)
        changes = []
        for rule, ref in roots.items():
            source = sources[ref]
            if (source is None or isinstance(source, dict)) and source != self._observed.objects[ref]:
                changes += self._plan_again(rule, source)
        return changes

    def _plan_again(self, rule: Rule, source: Obj | None) -> list[Change]:
        """The changes for the rule's copies as this run last saw them. One with an outcome gets only a further write."""
        planner, changes = self._sources[rule].planner.with_source(source), []
        for ref in self._refs_of[rule]:
            if ref.cluster in self._refused_clusters or ref in self._failed:
                continue
            earlier = self.outcomes.get(ref)
            change = planner.plan(ref, earlier.current if earlier else self._observed.objects.get(ref))
            if change.writes or not earlier:
                self._planners[ref] = planner
                changes.append(change)
        return changes

    def _record_admission(self, outcomes: list[Change]) -> None:
        for _ in range(0 if self._run.check_mode else _MAX_RECORDING_WRITES):
            records = [self._planners[outcome.ref].record_admission(outcome) for outcome in outcomes]
            outcomes = self._apply([change for change in records if change])

    def _apply(self, changes: list[Change]) -> list[Change]:
        outcomes = self._run.apply([self._prepared(change) for change in changes]) if changes else []
        for outcome in outcomes:
            earlier = self.outcomes.get(outcome.ref)
            if outcome.action == FAILED:
                self._failed.add(outcome.ref)
            if earlier and outcome.bookkeeping and outcome.action != FAILED and outcome.current:
                self.outcomes[outcome.ref] = replace(earlier, stored=outcome.current)
            else:
                self.outcomes[outcome.ref] = outcome
        return outcomes

    def _prepared(self, change: Change) -> Change:
        if not change.writes:
            return change
        if broken := self._failed.intersection(change.needs):
            return change.instead(FAILED, "DependencyFailed", f"Left as it is, because {min(broken, key=Ref.sort_key)} failed.")
        if change.ref not in self._planners:
            return change
        return replace(self._reported_once(change), replan=partial(self._replan, change.ref))

    def _replan(self, ref: Ref, found: Obj | None) -> Change:
        """Called after a conflict, once the copy has been read again."""
        self._planners[ref] = self._sources[self._rule_for[ref]].read_now()
        return self._reported_once(self._planners[ref].decide(ref, found))

    def _reported_once(self, change: Change) -> Change:
        earlier = self.outcomes.get(change.ref)
        repeated = earlier is not None and earlier.action in (CREATED, UPDATED) and change.action != DELETED
        return replace(change, bookkeeping=True) if repeated else change


class _SourceReader:
    """Reads one rule's source for the threads that met a conflict. Those that wait for one read share the next."""

    def __init__(self, run: Run, planner: RulePlanner) -> None:
        self._run, self.planner = run, planner
        self._clock = itertools.count()
        self._read_at = -1
        self._lock = threading.Lock()

    def read_now(self) -> RulePlanner:
        """A planner whose source was read after this call began."""
        asked_at, ref = next(self._clock), self.planner.rule.reads
        with self._lock:
            if ref and self._read_at < asked_at:
                self._read_at = next(self._clock)
                source = attempt(lambda: self._run.client_for(ref.cluster).get(ref, fresh=True))
                self.planner = self.planner.with_source(source)
            return self.planner
