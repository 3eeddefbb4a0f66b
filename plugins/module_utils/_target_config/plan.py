"""Decides what to do with the ConfigMaps, and in which order. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Callable, NamedTuple

from .._engine.admission import MAX_RECORDING_WRITES
from .._engine.change import CREATED, FAILED, SKIPPED, Change, Plan, changed_keys, decide, failed
from .._engine.names import first_few
from .._engine.operator import ETCD_OPERATOR
from .._engine.ownership import conflict
from .._etcd.openshift import OPERATORS_CONFIG_MAPS
from .._etcd.quorum import Verdict
from .._kube.errors import Failure, InvalidInput
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref
from .metadata import is_managed
from .plan_configmap import Data, has_owners, plan_admission_record, plan_configmap, plan_owner_removal
from .plan_revisions import Revisions, numbering
from .spec import Spec

CLOSED_GATE_RETRY_SECONDS = 30
_OPERATOR_RUNS = (
    "cluster-etcd-operator runs here and would rewrite it, restarting etcd each time; edit Etcd cluster."
)
_OPERATOR_UNKNOWN = (
    f"Not adopted, because cluster-etcd-operator may run here: {ETCD_OPERATOR} cannot be read."
)
_NO_ETCD_ADVICE = (
    "Set the option etcd; or, if no etcd restarts with these ConfigMaps, set quorum_gate to never."
)


@dataclass(frozen=True)
class Snapshot:
    wanted: Mapping[Ref, Data | None]  # None for a ConfigMap that should not exist.
    configmaps: Mapping[Ref, Obj | Failure | None]  # As the run first read them.
    gated: Mapping[Ref, str]  # Their restart groups. Empty if the gate is off.
    gate_advice: str = ""  # For the message of a closed gate.
    namespace_error: Failure | None = None  # In check mode, what a real run would get on creating one.
    etcd_operator_runs: bool | None = False  # None if we cannot tell.
    warnings: Sequence[str] = ()
    revisions: Mapping[Ref, Revisions] = field(default_factory=dict)  # Of each ConfigMap that keeps them.
    # The progress of one batch.
    turn_in: float | Failure = 0  # The seconds to wait for its turn, or why it gets none.
    rounds: Sequence[Sequence[Change]] = ()  # The outcomes of its writes, and then of each follow-up.


class Batch(NamedTuple):
    """ConfigMaps that are written together."""

    refs: Sequence[Ref]
    restart_group: str = ""  # Empty if writing them restarts nothing.


class Guards(NamedTuple):
    """The checks that apply makes before each attempt to write a gated ConfigMap."""

    gate: Callable[[Change], Change]
    turn: Callable[[Change], Change]


def batches(spec: Spec, snapshot: Snapshot) -> list[Batch]:
    """First all that needs no open gate, and then each restart group that has a change."""
    groups: dict[str, list[Ref]] = {"": []}
    for ref in spec.refs:
        restarts = ref in snapshot.gated and would_write(spec, snapshot, ref)
        groups.setdefault(snapshot.gated[ref] if restarts else "", []).append(ref)
    return [Batch(refs, group) for group, refs in groups.items()]


def plan(spec: Spec, batch: Batch, guards: Guards, snapshot: Snapshot, now: float) -> Plan:
    """One step of a batch: wait for its turn, write, record what a webhook changed, or remove owners."""
    if isinstance(snapshot.turn_in, Failure):
        return Plan([failed(ref, snapshot.turn_in) for ref in batch.refs])
    if snapshot.turn_in:
        waiting_for = f"letting etcd settle before {batch.restart_group} changes"
        return Plan(again_at=now + snapshot.turn_in, waiting_for=waiting_for)
    if not snapshot.rounds:
        changes = [
            failed(ref, found)
            if isinstance(found := snapshot.configmaps[ref], Failure)
            else decide(partial(_plan_guarded, spec, snapshot, guards, ref), found)
            for ref in batch.refs
        ]
        return Plan(changes, again_at=now)
    if records := _admission_records(snapshot, guards):
        return Plan(records, again_at=now)
    closed = any(outcome.reason == Reason.QUORUM_UNSAFE for outcome in snapshot.rounds[0])
    return Plan(
        _owner_removals(spec, snapshot), next_run_at=now + CLOSED_GATE_RETRY_SECONDS if closed else None
    )


def would_write(spec: Spec, snapshot: Snapshot, ref: Ref) -> bool:
    found = snapshot.configmaps[ref]
    return not isinstance(found, Failure) and _plan_write(spec, snapshot, ref, found).writes


def through_gate(change: Change, verdict: Verdict) -> Change:
    """The change itself, or its refusal, which still says which keys differ."""
    if verdict.safe:
        return change
    return replace(
        change.instead(FAILED, Reason.QUORUM_UNSAFE, verdict.message), changed_keys=change.changed_keys
    )


def check_gate_off(spec: Spec, snapshot: Snapshot, *, under_operator: bool) -> list[str]:
    """Refuses a task that expects a gate and has none, or returns warnings about it."""
    if spec.quorum_gate == "never":
        warning = "The gate is off although the option etcd is set, because quorum_gate is never."
        return [warning] if spec.etcd_given else []
    if insisting := next((template for template in spec.templates if template.gated), None):
        error = InvalidInput(
            f"{insisting.field}.gated", f"is true, but nothing names an etcd. {_NO_ETCD_ADVICE}"
        )
        # The CRD of 0.1.0 stored `gated: true` in every entry that left it out. Such a resource stays Ready
        # until it has something to write.
        if not under_operator or any(
            isinstance(snapshot.configmaps[ref], Failure) or would_write(spec, snapshot, ref)
            for ref in spec.restart_groups
        ):
            raise error
        return [error.message]
    if any(template.gated is False for template in spec.templates):
        names = first_few([ref.name for ref in spec.restart_groups])
        warning = f"Some entries say gated: false, but no gate guards {names} either: nothing names an etcd."
        return [f"{warning} {_NO_ETCD_ADVICE}"]
    return []


def _plan_guarded(spec: Spec, snapshot: Snapshot, guards: Guards, ref: Ref, observed: Obj | None) -> Change:
    def guard(change: Change) -> Change:
        if ref in snapshot.gated:
            change = guards.gate(change)
            change = guards.turn(change) if change.writes else change
        # After the gate, because the real run asks the gate before it finds the namespace missing.
        if change.action == CREATED and (error := snapshot.namespace_error):
            action = SKIPPED if error.reason == Reason.NAMESPACE_TERMINATING else FAILED
            return change.instead(action, error.reason, error.message)
        return change

    change = _plan_write(spec, snapshot, ref, observed)
    return replace(change, secret=spec.secret, public_diff=True, guard=guard) if change.writes else change


def _plan_write(spec: Spec, snapshot: Snapshot, ref: Ref, observed: Obj | None) -> Change:
    data = snapshot.wanted[ref]
    number = (
        numbering(data, observed, snapshot.revisions[ref]) if data and ref in snapshot.revisions else None
    )
    change = plan_configmap(ref, data, spec.on_conflict, observed, number)
    if not change.writes:
        return change
    if ref in OPERATORS_CONFIG_MAPS and snapshot.etcd_operator_runs:
        return conflict(ref, observed, spec.on_conflict, _OPERATOR_RUNS)
    if (
        ref in OPERATORS_CONFIG_MAPS
        and snapshot.etcd_operator_runs is None
        and observed
        and not is_managed(observed)
    ):
        return conflict(ref, observed, spec.on_conflict, _OPERATOR_UNKNOWN)
    # A gated change may have waited for its turn, and a computed environment follows the cluster. So data
    # that appeared since the run began may be from a later run, and we must not put older content back.
    first_read = snapshot.configmaps[ref]
    if (ref in snapshot.gated or spec.env_profile) and observed and not isinstance(first_read, Failure):
        keys = set(changed_keys(first_read, observed))
        if keys & change.after["data"].keys() if change.after else keys:
            message = "Its data changed during this run, and may be newer than ours; run again."
            return change.instead(FAILED, Reason.CONTENDED, message)
    return change


def _admission_records(snapshot: Snapshot, guards: Guards) -> list[Change]:
    """These need no open gate, which the restart that we have just caused may have closed."""

    def record(outcome: Change, data: Data, observed: Obj | None) -> Change:
        guard = guards.turn if outcome.ref in snapshot.gated else None
        return replace(plan_admission_record(outcome, data, observed), guard=guard)

    changes = [
        decide(partial(record, outcome, data), outcome.current)
        for outcome in snapshot.rounds[-1]
        if outcome.writes and (data := snapshot.wanted[outcome.ref])
    ]
    return [change for change in changes if change.writes and len(snapshot.rounds) <= MAX_RECORDING_WRITES]


def _owner_removals(spec: Spec, snapshot: Snapshot) -> list[Change]:
    """These come last, because the Ansible Operator's proxy may add an owner to what we create."""
    written = {outcome.ref for outcome in snapshot.rounds[0] if outcome.writes}
    latest = {outcome.ref: outcome for outcomes in snapshot.rounds for outcome in outcomes}

    def remove(ref: Ref, observed: Obj | None) -> Change:
        change = plan_owner_removal(ref, snapshot.wanted[ref], observed)
        return replace(
            change, secret=spec.secret, public_diff=True, bookkeeping=ref in written or not change.writes
        )

    return [
        decide(partial(remove, ref), outcome.current)
        for ref, outcome in latest.items()
        if ref in snapshot.gated and has_owners(outcome.current)
    ]
