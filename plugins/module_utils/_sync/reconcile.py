"""resource_sync and resource_sync_info, from options to outcomes.

Each cluster is read, planned and written at its own pace, by a `_Worker`. Pruning waits for the reads of all
clusters, because two names may point to one cluster. `_Pass._plan_prunes` decides what to prune, and
`_Pass._finish` applies the prune limit and has the worker delete.
"""

from __future__ import annotations

import itertools
import secrets
import threading
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from .._engine.apply import unless_dependency_failed
from .._engine.change import DELETED, FAILED, Change
from .._engine.interrupts import delaying_signals
from .._engine.loop import converge
from .._engine.operator import follow_operator
from .._engine.parallel import attempt, parallel, together
from .._engine.run import Run
from .._engine.session import Session
from .._kube.config import named_connection
from .._kube.errors import Failure, InvalidInput
from .._kube.operator_proxy import PRIMARY_CREATED_VARIABLE, PRIMARY_UID_VARIABLE, PRIMARY_VARIABLE
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, version_of
from .._kube.settings import SERVER_OPTIONS, given_settings, with_environment
from . import diagnostics, plan_expiry, plan_info
from .destinations import Planned, Scope, check_count, independent_scopes
from .namespaces import Namespaces
from .observe import Clusters, observe, read_consumers, reread_sources
from .plan import CopyPlan, merge_plans, plan_copies
from .plan_prune import (
    needs_whole_plan,
    over_limit,
    plan_prunes,
    possible_twins,
    unwanted_copies,
    within_limit,
    without_twins,
)
from .plan_restarts import awaiting_restart, plan_rolls, plan_token_removal, rotations
from .snapshot import Snapshot, merge_snapshots
from .spec import Spec, parse_info_spec, parse_spec
from .writes import Writes

# Clusters that keep up with each other share each read of a source. They wait this long for a slow one.
_MAX_WAIT_SECONDS = 1.0
_RECENT_SECONDS = 60.0


@dataclass
class _Task:
    """What a session remembers of one task between runs."""

    options: Obj
    spec: Spec
    # The last whole run read everything and left no unwanted copy, so only changes need planning.
    settled: bool = False
    planned: Planned = field(default_factory=Planned)
    pruned_at: dict[Ref, float] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def admit(self, prunes: Sequence[Change]) -> list[Change]:
        """Applies the prune limit to the last minute as a whole.

        A watch sees a mistake arrive one namespace at a time, so no single run would reach the limit.
        """
        with self.lock:
            now = time.monotonic()
            self.pruned_at = {ref: at for ref, at in self.pruned_at.items() if now < at + _RECENT_SECONDS}
            over = over_limit(self.spec, prunes, self.pruned_at)
            admitted = [within_limit(change, over, "Not deleted") for change in prunes]
            self.pruned_at.update((change.ref, now) for change in admitted if change.writes)
            return admitted


_TASKS: WeakKeyDictionary[Session, list[_Task]] = WeakKeyDictionary()


def sync(run: Run) -> None:
    tasks = _TASKS.setdefault(run.session, [])
    task = next((task for task in tasks if task.options == run.options), None)
    operator = follow_operator(run)
    if operator and not operator.managed:
        if task:
            task.settled = False
        return
    if task is None:
        task = _Task(run.options, _connect(run, parse_spec(run.options, run.files)))
        tasks.append(task)

    this_pass = _Pass(run, task, run.focus if task.settled else None)
    this_pass.run()
    if this_pass.too_narrow:
        task.settled = False
        this_pass = _Pass(run, task, None)
        this_pass.run()
    if run.read_only:
        snapshot, plan = this_pass.whole()
        _report_health(run, snapshot, plan.changes.values())
    # An operator's status comes from this run's result, so a narrowed run must not hide a failed copy.
    failed = run.failures or (operator and any(outcome.action == FAILED for outcome in run.outcomes))
    if failed or not this_pass.narrowed:
        task.settled = not failed and this_pass.pruned_all


class _Pass:
    """Brings the copies of some scopes up to date, and prunes."""

    def __init__(self, run: Run, task: _Task, focus: Set[Ref] | None) -> None:
        spec = task.spec
        self._run, self._task, self._spec, self._clusters = run, task, spec, Clusters(run.reader_for)
        focus = None if focus is None else task.planned.affected_by(focus)
        self._familiar = focus is not None and focus <= task.planned.copies
        # Check mode writes nothing, so no cluster gains from going ahead of the others.
        scopes = [_everything(spec)] if run.check_mode else independent_scopes(spec, focus)
        self._barrier = threading.Barrier(len(scopes) or 1, timeout=_MAX_WAIT_SECONDS)
        self._workers = [_Worker(run, spec, self._clusters, scope, self._barrier) for scope in scopes]
        self.narrowed = not scopes or any(only is not None for scope in scopes for only in scope.values())
        self._reads = itertools.count(1)
        self._arrivals = {worker: itertools.count(1) for worker in self._workers}
        self._stopped = False
        self.too_narrow = False
        self.pruned_all = True
        self._prunes: list[Change] = []

    def run(self) -> None:
        self._run.progress.start("reading")
        earlier = set() if self.narrowed else self._task.planned.copies.copy()
        try:
            with delaying_signals():
                parallel(self._work, self._workers, len(self._workers))
        except BaseException:
            self._task.settled = False
            raise
        self._task.planned.discard(
            earlier.difference(*(worker.snapshot.destinations.rule_for for worker in self._workers))
        )

    def whole(self) -> tuple[Snapshot, CopyPlan]:
        """What all workers have read and planned."""
        workers = self._workers
        return merge_snapshots([one.snapshot for one in workers]), merge_plans([one.plan for one in workers])

    def _work(self, worker: _Worker) -> None:
        try:
            worker.observe(familiar=self._familiar)
            self._task.planned.add(worker.snapshot.destinations)
            check_count(sum(len(one.snapshot.destinations.rule_for) for one in self._workers))
        except BaseException:
            self._stopped = True
            self._barrier.abort()
            raise
        worker.wait_for_others()
        if self._stopped:
            return
        worker.refresh_plan()
        if self.narrowed:
            if needs_whole_plan(self._spec, worker.snapshot, worker.plan):
                self.too_narrow = True
                self._barrier.abort()
            else:
                worker.write({})
            return
        # Decided before this worker is counted, because `_plan_prunes` may then make it observe again.
        write = partial(self._write, worker, at_once=not worker.needs_other_clusters())
        if next(self._reads) < len(self._workers):
            write()
        elif len(self._workers) > 1:
            together(write, self._plan_prunes)
        else:  # On the calling thread, where an interrupt stops the writes at once.
            self._plan_prunes()
            write()

    def _write(self, worker: _Worker, *, at_once: bool) -> None:
        if at_once:
            worker.write({})
        self._finish(worker)

    def _plan_prunes(self) -> None:
        """Runs once every cluster has been read."""
        spec, workers = self._spec, self._workers
        namespaces = {name: known for one in workers for name, known in one.snapshot.namespaces.items()}
        for worker in workers:
            # An exclusion that matches in another cluster is not mistyped.
            if worker.snapshot.destinations.withheld and len(workers) > 1:
                worker.observe(namespaces)
                worker.refresh_plan()
        snapshot, plan = self.whole()
        self._run.warnings += diagnostics.warnings(spec, snapshot)
        self._run.failures += diagnostics.failures(snapshot, plan)
        if self._run.read_only:  # An audit must not pass for namespaces that it could not search.
            self._run.failures += [Failure(Reason.FORBIDDEN, text) for text in snapshot.warnings[:1]]

        prunes = plan_prunes(spec, snapshot, plan)
        if any(change.writes for change in prunes) and self._clusters.any_cached(spec.clusters):
            # A cache may lack the namespace, label or source that makes a copy wanted.
            snapshot, _ = observe(spec, self._clusters.live(), _everything(spec))
            plan = plan_copies(spec, snapshot)
            self._run.failures += diagnostics.failures(snapshot, plan)
            prunes = plan_prunes(spec, snapshot, plan)
        twins = self._clusters.get_each(possible_twins(plan, prunes), self._clusters.tick())
        self._prunes = without_twins(prunes, twins)
        parallel(self._finish, workers, len(workers))

    def _finish(self, worker: _Worker) -> None:
        """Called after the worker's own writes, and again when the prunes are planned. The later call acts.

        Neither waits for the other, as there may be fewer threads than clusters.
        """
        if next(self._arrivals[worker]) == 2:
            prunes = [change for change in self._prunes if change.ref.cluster in worker.scope]
            if worker.writes is None:
                worker.write(over_limit(self._spec, prunes))
            outcomes = worker.prune(self._task.admit(prunes))
            if any(outcome.action != DELETED for outcome in outcomes):
                self.pruned_all = False


class _Worker:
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
        self._write(
            writes, [within_limit(change, over, "Not written") for change in self.plan.changes.values()]
        )
        if not self._run.check_mode:
            written_at = clusters.tick()
            self.wait_for_others()
            self._write(
                writes, list(writes.corrections(clusters.get_each(writes.written_sources(), written_at)))
            )
        self._restart_consumers(writes)

    def prune(self, prunes: Sequence[Change]) -> list[Change]:
        failed = self.writes.failed if self.writes else set()
        return self._run.apply([unless_dependency_failed(change, failed) for change in prunes])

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

    def _restart_consumers(self, writes: Writes) -> None:
        outcomes = {
            ref: one for ref, one in writes.outcomes.items() if ref.cluster not in writes.refused_clusters
        }
        if copies := awaiting_restart(self.snapshot, outcomes):
            read_consumers(self._clusters, self.snapshot, copies)
            rolls = self._run.apply(plan_rolls(self.snapshot, self.plan.changes, outcomes))
            self._run.apply(plan_token_removal(self.snapshot, copies, rolls, writes.decide))


def inspect(run: Run) -> None:
    spec, clusters = _connect(run, parse_info_spec(run.options, run.files)), Clusters(run.reader_for)
    run.progress.start("reading")
    snapshot, _ = observe(spec, clusters, _everything(spec), every_set=spec.listing and not spec.sync_set)
    if spec.listing and _own_cluster_may_hold_copies(run, spec, snapshot):
        own, _ = observe(spec, clusters, {"": None}, every_set=not spec.sync_set)
        spec, snapshot = spec._replace(clusters=("", *spec.clusters)), merge_snapshots([own, snapshot])
    plan = plan_copies(spec, snapshot)
    failures = list(diagnostics.failures(snapshot, plan))
    run.warnings += diagnostics.warnings(spec, snapshot)
    run.warnings += [failure.message for failure in failures if plan_info.is_a_state(failure.reason)]
    run.failures += [failure for failure in failures if not plan_info.is_a_state(failure.reason)]
    if spec.listing and spec.sync_set and not (snapshot.inventory or failures):
        of_every_set, _ = observe(spec, clusters, _everything(spec), every_set=True)
        run.warnings.append(diagnostics.no_copies_warning(spec, of_every_set))
    if spec.listing:
        found = plan_info.from_annotations(
            snapshot, clusters.get_each(plan_info.annotated_sources(spec, snapshot))
        )
    else:
        found = plan_info.from_rules(spec, snapshot, plan)
    findings = plan_info.in_order(found)
    failed = (change for _source, change in findings if change.action == FAILED)
    run.outcomes += [change for change in failed if not plan_info.is_a_state(change.reason)]
    run.result.update(plan_info.describe(spec, snapshot, findings, failures=bool(failures)))
    _report_health(run, snapshot, [finding.change for finding in findings])


def _report_health(run: Run, snapshot: Snapshot, changes: Iterable[Change]) -> None:
    """What is wrong although nothing has drifted. Only the audit and resource_sync_info ask."""
    expiring = attempt(plan_expiry.expiring, snapshot, changes)
    if isinstance(expiring, Failure):
        run.warnings.append(f"Certificates were not checked for expiry. {expiring.message}")
    else:
        run.result["expiring"] = [one.describe() for one in expiring]
        run.warnings += plan_expiry.warnings(expiring, snapshot.now)


def _own_cluster_may_hold_copies(run: Run, spec: Spec, snapshot: Snapshot) -> bool:
    """Beside `clusters`, it may if the task names that cluster, or if copies name it as their source."""
    if "" in spec.clusters:
        return False
    named = with_environment(given_settings(run.options), run.environ).keys() & SERVER_OPTIONS
    if any(entry["context"] and not entry["kubeconfig"] for entry in spec.connections):
        named.discard("kubeconfig")  # It is there for the entries.
    if not (named or diagnostics.is_fed_by_own_cluster(snapshot.inventory)):
        return False
    return run.client.connection.server not in {
        run.client_for(one).connection.server for one in spec.clusters
    }


def _everything(spec: Spec) -> Scope:
    return dict.fromkeys(spec.clusters)


def _connect(run: Run, spec: Spec) -> Spec:
    """Refuses a bad connection before any request. The spec keeps the clusters that may hold copies."""
    for index, entry in enumerate(spec.connections):
        connection = named_connection(f"clusters[{index}].", entry, run.options, run.environ, run.files)
        run.add_cluster(entry["name"], connection)
    sources = {source.cluster for source in spec.reads}
    connections = {name: run.reader_for(name).connection for name in (*spec.clusters, *sources)}
    for rule in spec.rules if spec.connections else ():
        if "" in rule.clusters and connections[""].from_current_context:
            raise InvalidInput(
                f"{rule.field}.destination.clusters",
                "is required beside clusters, or the rule would write to whichever cluster is kubectl's"
                " current context. Name its clusters, or choose the task's own with kubeconfig,"
                " context or host.",
            )
    # A cluster that is only a source is not pruned through a second entry that no rule uses, either.
    spared = {connections[name].server for name in sources & spec.source_only_clusters}
    written = {cluster for rule in spec.rules for cluster in rule.clusters}
    kept = (name for name in spec.clusters if name in written or connections[name].server not in spared)
    return spec._replace(
        clusters=tuple(kept),
        primary=run.environ.get(PRIMARY_VARIABLE, ""),
        primary_uid=run.environ.get(PRIMARY_UID_VARIABLE, ""),
        primary_created=run.environ.get(PRIMARY_CREATED_VARIABLE, ""),
    )
