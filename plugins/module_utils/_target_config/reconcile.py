"""The entries of target_config, etcd_quorum_info and etcd_env_info."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from .._engine.change import FAILED, SKIPPED, Change
from .._engine.loop import converge
from .._engine.operator import follow_operator
from .._engine.parallel import attempt
from .._engine.run import Run
from .._etcd.env import compute_env, read_sources
from .._etcd.gate import Gate
from .._etcd.health import Access, check_health
from .._etcd.lock import RECORD_NAME, RestartLock
from .._etcd.options import EtcdOptions
from .._etcd.quorum import not_asked, not_checked
from .._kube.client import Client
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .observe import observe, read_nodes
from .plan import Batch, Guards, Snapshot, batches, check_gate_off, plan, through_gate
from .plan_revisions import latest_revisions, plan_owner_removals, plan_revisions
from .spec import Spec, env_spec, etcd_spec, target_spec


def reconcile(run: Run) -> None:
    run.result["quorum"] = not_asked(Reason.NOT_ASKED, "The run ended before it came to the gate.")
    operator = follow_operator(run)
    if operator and not operator.managed:
        return
    spec = target_spec(run.options, run.files, operator.spec if operator else {})
    run.progress.start("reading ConfigMaps")
    snapshot = observe(lambda: run.reader, spec, check_mode=run.check_mode)
    run.warnings += snapshot.warnings
    if snapshot.gated:
        run.result["quorum"] = not_asked(Reason.NOTHING_TO_CHANGE, "No gated ConfigMap was about to change.")
    else:
        if spec.restart_groups:
            run.warnings += check_gate_off(spec, snapshot, under_operator=bool(run.client.connection.primary))
        run.result["quorum"] = not_asked(Reason.GATE_OFF, "No ConfigMap is behind the gate.")

    gate = Gate(_access(run, spec.namespace, spec.etcd), run.warnings, snapshot.gate_advice)
    lock = RestartLock(partial(_lock_client, run), spec.namespace, gate, spec.etcd.settle, run.warnings)
    try:
        for batch in batches(spec, snapshot):
            _converge_batch(run, spec, snapshot, batch, gate, lock)
    finally:
        if gate.last:
            run.result["quorum"] = gate.last.as_result()
    if spec.revisions:
        _converge_revisions(run, spec, snapshot)


def quorum_info(run: Run) -> None:
    """Only bad input fails the task. While a node reboots, an unreachable API server means "not safe yet"."""
    try:
        verdict = check_health(_access(run, *etcd_spec(run.options)))
    except Failure as failure:
        verdict = not_checked(failure)
    if verdict.failure and verdict.failure.reason == Reason.INVALID_INPUT:
        run.failures.append(verdict.failure)
    run.warnings += verdict.warnings
    run.result.update(verdict.as_result())


def env_info(run: Run) -> None:
    image, profile = env_spec(run.options)
    computed = compute_env(read_sources(run.reader), image, profile)
    run.warnings += computed.warnings
    run.result.update(env=computed.env, dropped_ciphers=computed.dropped_ciphers)


def _converge_batch(
    run: Run, spec: Spec, first: Snapshot, batch: Batch, gate: Gate, lock: RestartLock
) -> None:
    def advance(previous: Snapshot | None, outcomes: Sequence[Change]) -> Snapshot:
        """No ConfigMap is read again. If one has changed, its write conflicts and is planned again."""
        if previous and not previous.turn_in:
            return replace(previous, rounds=[*previous.rounds, outcomes])
        if batch.restart_group and not run.check_mode:
            return replace(first, turn_in=attempt(lock.acquire, batch.restart_group))
        return first

    def in_turn(change: Change) -> Change:
        failure = attempt(lock.renew)
        return change.instead(FAILED, failure.reason, failure.message) if failure else change

    guards = Guards(gate=lambda change: through_gate(change, gate.verdict()), turn=in_turn)
    last, _plan, _outcomes = converge(run, advance, partial(plan, spec, batch, guards))
    if batch.restart_group and last.rounds:
        lock.release(wrote=any(outcome.writes or outcome.touched for outcome in last.rounds[0]))


def _converge_revisions(run: Run, spec: Spec, snapshot: Snapshot) -> None:
    left_alone = {outcome.ref for outcome in run.outcomes if outcome.action in (FAILED, SKIPPED)}
    configmaps = {outcome.ref: outcome.current for outcome in run.outcomes}
    changes = [
        change
        for ref, revisions in snapshot.revisions.items()
        if ref not in left_alone
        for change in plan_revisions(ref, snapshot.wanted[ref] and configmaps[ref], revisions, spec.revisions)
    ]
    outcomes = run.apply(changes)
    run.apply(plan_owner_removals(outcomes))
    run.result["revision"] = latest_revisions(snapshot.revisions, outcomes)
    if run.read_only:  # The audit.
        run.result["nodes"] = [
            node for ref, known in snapshot.revisions.items() for node in read_nodes(run.reader, ref, known)
        ]


def _access(run: Run, namespace: str, options: EtcdOptions) -> Access:
    return Access(
        options, namespace, run.files, lambda: run.reader.live, lambda: run.client, run.progress.start
    )


def _lock_client(run: Run) -> Client:
    connection = run.client.connection
    if not connection.primary:
        return run.client
    # If the lock's record named the Ansible Operator's resource, each write to it would start another run.
    run.add_cluster(RECORD_NAME, replace(connection, primary=""))
    return run.client_for(RECORD_NAME)
