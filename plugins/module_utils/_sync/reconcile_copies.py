"""Reads, plans and writes the copies of one scope, with their ServiceAccounts and their consumers."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial

from .._engine.apply import unless_dependency_failed
from .._engine.change import CREATED, DELETED, FAILED, Change, Plan
from .._engine.loop import converge
from .._engine.read import Found
from .._engine.run import Run
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Ref, annotations_of
from . import diagnostics
from .destinations import Scope, place_of
from .metadata import IN_ROLLOUT
from .namespaces import Namespaces
from .observe import Clusters, observe, read_accounts, read_records, reread_sources
from .observe_workloads import read_consumers
from .plan import CopyPlan, plan_copies
from .plan_accounts import (
    Accounts,
    Links,
    account_warnings,
    ending_links,
    is_in_new_namespace,
    missing_accounts,
    plan_accounts,
    wanted_links,
)
from .plan_prune import (
    unwanted_copies,
    within_limit,
)
from .plan_restarts import awaiting_restart, plan_rolls, plan_token_removal, rotations
from .plan_rollout import (
    governed,
    holding_failures,
    leaving_rollouts,
    orphaned_records,
    same_value,
    under_way,
)
from .records import Record, discard
from .snapshot import Snapshot
from .spec import Spec
from .writes import Writes

# Kubernetes makes a namespace's ServiceAccounts a moment after the namespace.
_ACCOUNT_WAIT_SECONDS = 5.0


class Worker:
    """The copies of one scope, which is usually one cluster."""

    def __init__(
        self, run: Run, spec: Spec, clusters: Clusters, scope: Scope, barrier: threading.Barrier
    ) -> None:
        self._run, self._spec, self._clusters, self._barrier = run, spec, clusters, barrier
        self._nonce, self._copies_read_at = secrets.token_hex(), 0
        self.scope, self.snapshot, self.plan = scope, Snapshot(), CopyPlan()
        self.writes: Writes | None = None
        self._released: Set[Ref] = frozenset()
        self.postponed: list[Change] = []  # Prunes that must wait for a rollout.

    @property
    def read_everything(self) -> bool:
        """Whether it knows all of its destinations, and all of the copies that it might prune."""
        destinations = self.snapshot.destinations
        return not (self.snapshot.cluster_failures or destinations.unexpanded or destinations.withheld)

    def observe(self, elsewhere: Mapping[str, Namespaces] | None = None, *, familiar: bool = False) -> None:
        self.snapshot, self._copies_read_at = observe(
            self._spec, self._clusters, self.scope, elsewhere=elsewhere, familiar=familiar
        )
        self._plan_copies()
        deletes = any(change.action == DELETED for change in self.plan.changes.values())
        if deletes and self._clusters.any_cached(self.scope):
            self._clusters = self._clusters.live()
            self.observe(elsewhere)

    def observe_rollout(self, failures: Iterable[Record]) -> None:
        """Reads the copies, then the records, then the sources, which is the reverse of how they change.

        So a copy that another run has rolled back is never seen without the record of its failure.
        """
        self.observe()
        snapshot, clusters, copies = self.snapshot, self._clusters, governed(self.snapshot)
        existing = (ref for ref in copies if snapshot.namespaces[ref.cluster].exists(ref.namespace))
        read_records(self._spec, clusters, snapshot, existing)
        snapshot.records = {**{(one.copy, one.state): one for one in failures}, **snapshot.records}
        if not self._run.check_mode and reread_sources(clusters, snapshot, copies, clusters.tick()):
            self._plan_copies()
        held = {copies[record.copy] for record in holding_failures(snapshot, self.plan)}
        due = {ref for ref in self.plan.deferred if copies[ref] not in held}
        self._read_consumers(due | under_way(snapshot, self.plan))

    def release(self, copies: Set[Ref]) -> None:
        """It is these copies' turn in the rollout."""
        self._released = copies
        self._plan_copies()

    def write_turn(self, copies: Set[Ref]) -> bool:
        """Writes these copies and rolls their consumers. True unless some of that failed."""
        places = set(map(place_of, copies))
        # A workload is not rolled while another of its inputs has failed.
        beside = {
            ref for ref, one in self.plan.changes.items() if one.action == FAILED and place_of(ref) in places
        }
        writes = Writes(self.snapshot, self.plan, self._unchanged_source)
        self._write(
            writes, self._after_cleaning_up([self.plan.changes[ref] for ref in sorted({*copies, *beside})])
        )
        self._link_accounts({ref: one for ref, one in writes.outcomes.items() if one.writes})
        return copies.isdisjoint(writes.failed | self.restart_consumers(writes.outcomes, writes))

    def wait_for_others(self) -> None:
        with suppress(threading.BrokenBarrierError):
            self._barrier.wait()

    def refresh_plan(self) -> None:
        """Reads what only a write needs: its source again, its consumers, and any rollout's records."""
        writes = [
            ref for ref, change in self.plan.changes.items() if change.writes and not self._run.check_mode
        ]
        if self._clusters.any_cached(self.scope):
            writes = [ref for ref in writes if not self._source_is_new_enough(ref)]
        if reread_sources(self._clusters, self.snapshot, writes, self._copies_read_at):
            self._plan_copies()
        if rotating := rotations(self.snapshot, self.plan.changes):
            self._read_consumers(rotating)
            self._plan_copies()
        if self._spec.rollout:
            # They show whether a rollout is unfinished. Only a copy with the annotation can have any.
            objects = self.snapshot.objects
            annotated = (ref for ref in governed(self.snapshot) if _is_in_rollout(objects.get(ref)))
            read_records(self._spec, self._clusters, self.snapshot, annotated)

    def needs_other_clusters(self) -> bool:
        """Whether the other clusters' reads decide what may be written here."""
        limit = self._spec.prune_limit
        unwanted = sum(1 for _ in unwanted_copies(self._spec, self.snapshot))
        return bool(self.snapshot.destinations.withheld) or (limit is not None and unwanted > limit)

    def write(self, over: Mapping[str, str]) -> None:
        """`over` has the clusters that are over the prune limit."""
        clusters = self._clusters
        self.writes = writes = Writes(
            self.snapshot, self.plan, lambda ref: clusters.get(ref, clusters.tick())
        )
        writes.refused_clusters.update(over)
        changes = [within_limit(change, over, "Not written") for change in self.plan.changes.values()]
        self._write(writes, self._after_cleaning_up(changes))
        if not self._run.check_mode:
            written_at = clusters.tick()
            self.wait_for_others()
            self._write(
                writes, list(writes.corrections(clusters.get_each(writes.written_sources(), written_at)))
            )
        outcomes = {ref: one for ref, one in writes.outcomes.items() if ref.cluster not in over}
        self._link_accounts(outcomes)
        if not self._spec.rollout:
            self.restart_consumers(outcomes, writes)

    def prune(self, prunes: Sequence[Change]) -> list[Change]:
        failed, deferred = self.writes.failed if self.writes else set(), self.plan.deferred.keys()
        changes = [unless_dependency_failed(change, failed) for change in prunes]
        self.postponed = [one for one in changes if one.writes and not deferred.isdisjoint(one.needs)]
        self._run.apply([discard(record) for record in orphaned_records(self._spec, self.snapshot)])
        waiting = set(self.postponed)
        return self.delete([change for change in changes if change not in waiting])

    def delete(self, prunes: list[Change]) -> list[Change]:
        return self._run.apply(self._after_cleaning_up(prunes))

    def restart_consumers(self, outcomes: Mapping[Ref, Change], writes: Writes | None = None) -> set[Ref]:
        """Returns the copies whose consumers have not all rolled."""
        if not (copies := awaiting_restart(self.snapshot, outcomes)):
            return set()
        self._read_consumers(copies)
        rolls = self._run.apply(plan_rolls(self.snapshot, self.plan.changes, outcomes))
        removals = self._run.apply(
            plan_token_removal(self.snapshot, copies, rolls, writes.decide if writes else None)
        )
        return copies.keys() - {outcome.ref for outcome in removals if outcome.action != FAILED}

    def _read_consumers(self, copies: Iterable[Ref]) -> None:
        read_consumers(self._clusters, self.snapshot, copies)
        self._run.warnings += diagnostics.unlisted_kinds(self.snapshot)

    def _unchanged_source(self, ref: Ref) -> Found:
        """After a conflict, a later wave must not get a value that the first one has not had."""
        source = self._clusters.get(ref, self._clusters.tick())
        if isinstance(source, Failure):
            raise source
        if ref not in self.snapshot.destinations.rule_for and not same_value(
            source, self.snapshot.objects[ref]
        ):
            raise Failure(Reason.CONTENDED, f"The source {ref} has changed.")
        return source

    def _source_is_new_enough(self, ref: Ref) -> bool:
        """A source that was current when its copy was stored cannot be older than that copy's value."""
        rule_for, objects = self.snapshot.destinations.rule_for, self.snapshot.objects
        if not rule_for[ref].is_plain or rule_for[ref].absent:
            return False
        (reads,) = rule_for[ref].reads
        # Versions can be compared only within one kind in one cluster.
        if reads in rule_for or (reads.resource, reads.cluster) != (ref.resource, ref.cluster):
            return False
        source, copy = objects[reads], objects.get(ref)
        if not (isinstance(source, dict) and isinstance(copy, dict)):
            return False
        return self._clusters.reader_for(ref.cluster).is_as_new_as(reads, source, copy)

    def _plan_copies(self) -> None:
        self.plan = plan_copies(self._spec, self.snapshot, self._nonce, self._released)
        self._run.run_again_by(self.plan.next_run_at)

    def _write(self, writes: Writes, changes: Sequence[Change]) -> None:
        for batch in writes.batches(changes):
            converge(self._run, writes.record, partial(writes.plan, batch, check_mode=self._run.check_mode))

    def _after_cleaning_up(self, changes: list[Change]) -> list[Change]:
        """Removes a copy's records and ServiceAccount entries before the annotations that point to them."""
        if leaving := leaving_rollouts(changes):
            beside, rule_for = Snapshot(), self.snapshot.destinations.rule_for
            ungoverned = leaving.union(
                rule_for.keys() - (governed(self.snapshot) if self._spec.rollout else ())
            )
            read_records(self._spec, self._clusters.live(), beside, leaving)
            self._run.apply([discard(one) for one in beside.records.values() if one.copy in ungoverned])
            for failure in list(beside.unread_records.values())[:1]:
                self._run.warnings.append(f"A rollout's records may be left over. {failure.message}")
        return self._after_unlinking(changes)

    def _after_unlinking(self, changes: list[Change]) -> list[Change]:
        """Takes copies out of their accounts first. Afterwards, nothing would say that they are in any."""
        if not (links := ending_links(changes)):
            return changes
        outcomes = self._run.apply(plan_accounts(links, read_accounts(self._clusters.live(), links)))
        stuck = {place_of(outcome.ref) for outcome in outcomes if outcome.action == FAILED}
        cause = "Left as it is, because a ServiceAccount may still list it."
        return [
            one.instead(FAILED, Reason.DEPENDENCY_FAILED, cause)
            if one.ref in links and place_of(one.ref) in stuck
            else one
            for one in changes
        ]

    def _link_accounts(self, outcomes: Mapping[Ref, Change]) -> None:
        if not (links := wanted_links(self.snapshot, outcomes.values())):
            return
        missing: dict[Ref, list[Ref]] = {}
        deadline = time.time() + _ACCOUNT_WAIT_SECONDS

        def read(earlier: tuple[Links, Accounts] | None, _outcomes: object) -> tuple[Links, Accounts]:
            due = {ref: links[ref] for ref in missing if is_new(ref)} if earlier else links
            accounts = read_accounts(self._clusters, due)
            for ref in due:
                missing.pop(ref, None)
            missing.update(missing_accounts(due, accounts))
            return due, accounts

        def is_new(ref: Ref) -> bool:
            return is_in_new_namespace(self.snapshot, outcomes[ref])

        def plan(seen: tuple[Links, Accounts], now: float) -> Plan:
            waits = now < deadline and any(map(is_new, missing)) and not self._run.resumes
            return Plan(plan_accounts(*seen), now + 0.1 if waits else None, "waiting for ServiceAccounts")

        converge(self._run, read, plan)
        # Under watch, the account's creation starts the next run.
        told = (ref for ref in missing if not (self._run.resumes and outcomes[ref].action == CREATED))
        lacking = [account for ref in told for account in missing[ref]]
        self._run.warnings += account_warnings([outcomes[ref] for ref in links], lacking)


def _is_in_rollout(found: Found) -> bool:
    return isinstance(found, dict) and IN_ROLLOUT in annotations_of(found)
