"""Reads, plans and writes the copies of one scope, with their ServiceAccounts and their consumers."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from .._engine.apply import unless_dependency_failed
from .._engine.change import CREATED, DELETED, FAILED, Change, Plan
from .._engine.loop import converge
from .._engine.run import Run
from .._kube.reasons import Reason
from .._kube.resources import Ref, version_of
from .destinations import Scope, place_of
from .namespaces import Namespaces
from .observe import Clusters, observe, read_accounts, read_consumers, reread_sources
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

    def observe(self, elsewhere: Mapping[str, Namespaces] | None = None, *, familiar: bool = False) -> None:
        self.snapshot, self._copies_read_at = observe(
            self._spec, self._clusters, self.scope, elsewhere=elsewhere, familiar=familiar
        )
        self._plan_copies()
        deletes = any(change.action == DELETED for change in self.plan.changes.values())
        if deletes and self._clusters.any_cached(self.scope):
            self._clusters = self._clusters.live()
            self.observe(elsewhere)

    def wait_for_others(self) -> None:
        with suppress(threading.BrokenBarrierError):
            self._barrier.wait()

    def refresh_plan(self) -> None:
        """Reads what only a write needs: its source once more, and the workloads that it would restart."""
        writes = [
            ref for ref, change in self.plan.changes.items() if change.writes and not self._run.check_mode
        ]
        if self._clusters.any_cached(self.scope):
            writes = [ref for ref in writes if not self._source_is_newer(ref)]
        if reread_sources(self._clusters, self.snapshot, writes, self._copies_read_at):
            self._plan_copies()
        if rotating := rotations(self.snapshot, self.plan.changes):
            read_consumers(self._clusters, self.snapshot, rotating)
            self._plan_copies()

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
        self._write(writes, self._after_unlinking(changes))
        if not self._run.check_mode:
            written_at = clusters.tick()
            self.wait_for_others()
            self._write(
                writes, list(writes.corrections(clusters.get_each(writes.written_sources(), written_at)))
            )
        outcomes = {ref: one for ref, one in writes.outcomes.items() if ref.cluster not in over}
        self._link_accounts(outcomes)
        self._restart_consumers(outcomes, writes)

    def prune(self, prunes: Sequence[Change]) -> list[Change]:
        failed = self.writes.failed if self.writes else set()
        return self._run.apply(
            self._after_unlinking([unless_dependency_failed(one, failed) for one in prunes])
        )

    def _source_is_newer(self, ref: Ref) -> bool:
        """A source that was stored after its copy is newer than the copy's value, however stale our cache."""
        rule_for, objects = self.snapshot.destinations.rule_for, self.snapshot.objects
        if not rule_for[ref].is_plain or rule_for[ref].absent:
            return False
        (reads,) = rule_for[ref].reads
        # Versions can be compared only within one kind in one cluster.
        if reads in rule_for or (reads.resource, reads.cluster) != (ref.resource, ref.cluster):
            return False
        source, copy = objects[reads], objects.get(ref)
        return isinstance(source, dict) and isinstance(copy, dict) and version_of(source) > version_of(copy)

    def _plan_copies(self) -> None:
        self.plan = plan_copies(self._spec, self.snapshot, self._nonce)
        self._run.run_again_by(self.plan.next_run_at)

    def _write(self, writes: Writes, changes: Sequence[Change]) -> None:
        for batch in writes.batches(changes):
            converge(self._run, writes.record, partial(writes.plan, batch, check_mode=self._run.check_mode))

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

    def _restart_consumers(self, outcomes: Mapping[Ref, Change], writes: Writes) -> None:
        if copies := awaiting_restart(self.snapshot, outcomes):
            read_consumers(self._clusters, self.snapshot, copies)
            rolls = self._run.apply(plan_rolls(self.snapshot, self.plan.changes, outcomes))
            self._run.apply(plan_token_removal(self.snapshot, copies, rolls, writes.decide))
