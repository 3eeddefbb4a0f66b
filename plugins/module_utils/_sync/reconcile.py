"""resource_sync and resource_sync_info, from options to outcomes.

Each cluster is read, planned and written at its own pace, by a `Worker`. Pruning waits for the reads of all
clusters, because two names may point to one cluster. `_Pass._plan_prunes` decides what to prune, and
`_Pass._finish` applies the prune limit and has the worker delete. What a rollout governs is left to
`_Pass.roll_out`, which comes last.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from .._engine.change import DELETED, FAILED, SKIPPED, UNCHANGED, Change
from .._engine.interrupts import delaying_signals
from .._engine.operator import follow_operator
from .._engine.parallel import attempt, parallel, together
from .._engine.run import Run
from .._engine.session import Session
from .._kube.config import named_connection
from .._kube.errors import Failure, InvalidInput
from .._kube.operator_proxy import PRIMARY_CREATED_VARIABLE, PRIMARY_UID_VARIABLE, PRIMARY_VARIABLE
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref
from .._kube.settings import SERVER_OPTIONS, given_settings, with_environment
from . import diagnostics, plan_health, plan_info
from .destinations import Planned, Scope, check_count, independent_scopes
from .observe import Clusters, observe, read_accounts, read_records
from .observe_workloads import read_restarted
from .plan import CopyPlan, merge_plans, plan_copies
from .plan_accounts import wanted_links
from .plan_prune import (
    needs_whole_plan,
    over_limit,
    plan_prunes,
    possible_twins,
    within_limit,
    without_twins,
)
from .plan_rollout import governed, has_work
from .plan_wait import stuck_consumers
from .reconcile_copies import Worker
from .reconcile_rollout import Memory, Rollout
from .snapshot import Snapshot, merge_snapshots
from .spec import DEFAULT_TIMEOUT, Spec, parse_info_spec, parse_spec

# Clusters that keep up with each other share each read of a source. They wait this long for a slow one.
_MAX_WAIT_SECONDS = 1.0
_RECENT_SECONDS = 60.0


@dataclass
class _Task:
    """What a session remembers of one task between runs."""

    options: Obj
    spec: Spec
    # The clusters that the last whole run read and left without unwanted copies. Only changes need planning.
    settled: Set[str] = frozenset()
    planned: Planned = field(default_factory=Planned)
    pruned_at: dict[Ref, float] = field(default_factory=dict)
    rollout: Memory = field(default_factory=Memory)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def narrow(self, focus: Set[Ref] | None) -> Set[Ref] | None:
        """What to plan after these objects have changed. None stands for everything."""
        if focus is None or not self.settled:
            return None
        affected = self.planned.affected_by(focus)
        return affected if all(ref.cluster in self.settled for ref in affected) else None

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
            task.settled = frozenset()
        return
    if task is None:
        task = _Task(run.options, _connect(run, parse_spec(run.options, run.files)))
        tasks.append(task)

    this_pass = _Pass(run, task, task.narrow(run.focus))
    this_pass.run()
    if this_pass.too_narrow:
        task.settled = frozenset()
        this_pass = _Pass(run, task, None)
        this_pass.run()
    rolled_out = this_pass.roll_out()
    if run.read_only:
        snapshot, plan = this_pass.whole()
        _report_health(run, task.spec, snapshot, plan, list(plan.changes.values()))
    elif any(outcome.writes for outcome in run.outcomes):
        run.warnings += plan_health.unusable_written(this_pass.whole()[0], run.outcomes)
    # An operator's status comes from this run's result, so a narrowed run must not hide a failed copy.
    failed = operator and (run.failures or any(outcome.action == FAILED for outcome in run.outcomes))
    if failed or not rolled_out:
        task.settled = frozenset()
    elif not this_pass.narrowed:
        task.settled = frozenset(this_pass.settled)


class _Pass:
    """Brings the copies of some scopes up to date, and prunes."""

    def __init__(self, run: Run, task: _Task, focus: Set[Ref] | None) -> None:
        spec = task.spec
        self._run, self._task, self._spec, self._clusters = run, task, spec, Clusters(run.reader_for)
        self._familiar = focus is not None and focus <= task.planned.copies
        # Check mode writes nothing, so no cluster gains from going ahead of the others.
        scopes = [_everything(spec)] if run.check_mode else independent_scopes(spec, focus)
        self._barrier = threading.Barrier(len(scopes) or 1, timeout=_MAX_WAIT_SECONDS)
        self._workers = [Worker(run, spec, self._clusters, scope, self._barrier) for scope in scopes]
        self.narrowed = not scopes or any(only is not None for scope in scopes for only in scope.values())
        # Threads count with these, because `next` on a counter needs no lock.
        self._workers_read = itertools.count(1)
        self._calls_of_finish = {worker: itertools.count(1) for worker in self._workers}
        self._stopped = False
        self.too_narrow = False
        self.settled: set[str] = set()
        self._prunes: list[Change] = []
        self._unconfirmed: Set[str] = frozenset()  # The clusters whose read past the cache has failed.

    def run(self) -> None:
        self._run.progress.start("reading")
        earlier = set() if self.narrowed else self._task.planned.copies.copy()
        try:
            with delaying_signals():
                parallel(self._work, self._workers, len(self._workers))
        except BaseException:
            self._task.settled = frozenset()
            raise
        self._task.planned.discard(
            earlier.difference(*(worker.snapshot.destinations.rule_for for worker in self._workers))
        )

    def roll_out(self) -> bool:
        """Follows `run`, which has left a rollout's copies and restarts alone. True if none is left."""
        run, spec, workers = self._run, self._spec, self._workers
        if spec.rollout is None:
            return True
        run.result["rollout"] = {"waves": [], "completed": 0}
        snapshot, plan = self.whole()
        if self.narrowed or not (has_work(snapshot, plan) or self._task.rollout.wait):
            return True
        if any(worker.writes and worker.writes.refused_clusters for worker in workers):
            cause = "Not written, as a cluster is over the prune_limit."
            run.apply(
                [Change(SKIPPED, ref, reason=Reason.ROLLOUT_STOPPED, message=cause) for ref in plan.deferred]
            )
            return False
        finished = Rollout(run, spec, spec.rollout, self._task.rollout).advance(plan)
        postponed = [change for worker in workers for change in worker.postponed]
        if postponed and not finished:
            cause = "Not pruned until the rollout of a rule that may have made it has ended."
            run.apply([change.instead(SKIPPED, Reason.PRUNE_HELD, cause) for change in postponed])
        elif postponed and run.check_mode:
            workers[0].delete(postponed)
        elif postponed:  # Minutes may have passed since they were planned.
            _Pass(run, self._task, None).run()
        return finished

    def whole(self) -> tuple[Snapshot, CopyPlan]:
        """What all workers have read and planned."""
        workers = self._workers
        return merge_snapshots([one.snapshot for one in workers]), merge_plans([one.plan for one in workers])

    def _work(self, worker: Worker) -> None:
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
        if next(self._workers_read) < len(self._workers):  # The last worker also plans the prunes.
            write()
        elif len(self._workers) > 1:
            together(write, self._plan_prunes)
        else:  # On the calling thread, where an interrupt stops the writes at once.
            self._plan_prunes()
            write()

    def _write(self, worker: Worker, *, at_once: bool) -> None:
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
                self._task.planned.add(worker.snapshot.destinations)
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
            self._unconfirmed = snapshot.cluster_failures.keys()
            self._run.failures += diagnostics.failures(snapshot, plan)
            prunes = plan_prunes(spec, snapshot, plan)
        twins = self._clusters.get_each(possible_twins(plan, prunes), self._clusters.tick())
        self._prunes = without_twins(prunes, twins)
        parallel(self._finish, workers, len(workers))

    def _finish(self, worker: Worker) -> None:
        """Called after the worker's own writes, and again when the prunes are planned. The later call acts.

        Neither waits for the other, as there may be fewer threads than clusters.
        """
        if next(self._calls_of_finish[worker]) == 2:
            prunes = [change for change in self._prunes if change.ref.cluster in worker.scope]
            if worker.writes is None:
                worker.write(over_limit(self._spec, prunes))
            outcomes = worker.prune(self._task.admit(prunes))
            saw_all = worker.read_everything and self._unconfirmed.isdisjoint(worker.scope)
            if saw_all and all(outcome.action == DELETED for outcome in outcomes):
                self.settled.update(worker.scope)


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
        links = wanted_links(snapshot, (one for one in plan.changes.values() if one.action == UNCHANGED))
        others = plan_info.unlinked(links, read_accounts(clusters, links))
        if spec.rollout:
            copies = (ref for ref in governed(snapshot) if plan.changes[ref].action != FAILED)
            read_records(spec, clusters, snapshot, copies)
            run.failures += snapshot.unread_records.values()
            others.update(plan_info.in_rollout(snapshot, plan))
        found = plan_info.from_rules(spec, snapshot, plan, others)
    findings = plan_info.in_order(found)
    failed = (change for _source, change in findings if change.action == FAILED)
    run.outcomes += [change for change in failed if not plan_info.is_a_state(change.reason)]
    run.result.update(plan_info.describe(spec, snapshot, findings, failures=bool(failures)))
    _report_health(run, spec, snapshot, plan, [finding.change for finding in findings])


def _report_health(
    run: Run, spec: Spec, snapshot: Snapshot, plan: CopyPlan, changes: Sequence[Change]
) -> None:
    """What is wrong although nothing has drifted. Only the audit and resource_sync_info ask."""
    expiring = attempt(plan_health.expiring, snapshot, changes)
    if isinstance(expiring, Failure):
        run.warnings.append(f"Certificates were not checked for expiry. {expiring.message}")
    else:
        run.result["expiring"] = [one.describe() for one in expiring]
        run.warnings += plan_health.expiry_warnings(expiring, snapshot.now)
    run.warnings += plan_health.unusable_wanted(snapshot, plan, changes)

    restarting = governed(snapshot)
    copies = [change.ref for change in changes if change.before and change.ref in restarting]
    seen = read_restarted(Clusters(run.reader_for), snapshot, copies)
    stuck = stuck_consumers(seen, spec.rollout.timeout if spec.rollout else DEFAULT_TIMEOUT, time.time())
    run.result["stuck"] = [
        {**ref.describe(), "reason": fault.reason, "message": fault.message} for ref, fault in sorted(stuck)
    ]
    run.warnings += diagnostics.unlisted_kinds(snapshot)
    reads = (*snapshot.consumers.values(), *seen.suspects.values())
    if unread := next((found for found in reads if isinstance(found, Failure)), None):
        run.warnings.append(f"Not all consumers were checked for a stuck restart. {unread.message}")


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
