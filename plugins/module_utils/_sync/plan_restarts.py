"""Rolls the consumers of changed copies exactly once, wherever a run is killed. Pure.

The write that changes a copy's data also annotates it with a random token. Each consumer's pod template then
gets the tokens of its inputs, which rolls it. Last, the tokens are taken off the copies. A later run that
finds a token carries on from there.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Callable, NamedTuple, Optional

from .._engine.change import CREATED, FAILED, UNCHANGED, UPDATED, Change, changed_keys, decide, failed
from .._engine.names import first_few
from .._engine.ownership import controller_of
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import ADMITTED, Obj, Ref, annotations_of
from .consumers import has_ready_pods, inputs_of, may_restart, obstacle, referenced_deployment, template_of
from .metadata import RESTART_KEYS, RESTART_PENDING, RESTARTED_FOR, is_copy, restart_keys
from .snapshot import Snapshot

# The copy did not exist. Pods that wait for it start by themselves, so only workloads with ready pods roll.
_NEW = "new-"

_CopyPlanner = Callable[[Ref, Optional[Obj]], Change]


class _Pending(NamedTuple):
    token: str
    keys: frozenset[str] | None  # Those that changed; None for all.

    def concerns(self, workload: Obj, keys_read: frozenset[str] | None) -> bool:
        if self.token.startswith(_NEW) and not has_ready_pods(workload):
            return False
        return self.keys is None or bool(self.keys if keys_read is None else self.keys & keys_read)


def restart_token(
    snapshot: Snapshot, nonce: str, ref: Ref, found: Obj | None, keys: frozenset[str] | None
) -> str:
    """Empty for a change that concerns no workload, which saves the write that would take the token off."""
    version = found["metadata"].get("resourceVersion") if found else ""
    token = ("" if found else _NEW) + hashlib.sha256(f"{nonce} {ref} {version}".encode()).hexdigest()[:12]
    listed = isinstance(snapshot.consumers.get(ref), dict)
    return token if not listed or _concerned(snapshot, ref, _Pending(token, keys)) else ""


def concerned_workloads(snapshot: Snapshot, change: Change) -> dict[Ref, Obj]:
    """The workloads that this change of a copy's data rolls. Its consumers must have been read."""
    pending = restart_keys(change.before)
    due = None if change.before is None or pending is None else pending.union(change.changed_keys)
    return _concerned(snapshot, change.ref, _Pending("" if change.before else _NEW, due))


def _concerned(snapshot: Snapshot, ref: Ref, pending: _Pending) -> dict[Ref, Obj]:
    users = snapshot.consumers.get(ref)
    return {
        user: workload
        for user, workload in (users.items() if isinstance(users, dict) else ())
        if pending.concerns(workload, inputs_of(workload, ref.cluster).get(ref))
    }


def rotations(snapshot: Snapshot, changes: Mapping[Ref, Change]) -> set[Ref]:
    """The copies whose data is to change, and whose rule restarts consumers."""
    changing = (ref for ref, change in changes.items() if change.writes and _changes_data(change))
    return {ref for ref in changing if snapshot.destinations.rule_for[ref].restart_consumers}


def awaiting_restart(snapshot: Snapshot, outcomes: Mapping[Ref, Change]) -> dict[Ref, Change]:
    rule_for = snapshot.destinations.rule_for
    return {
        ref: one for ref, one in outcomes.items() if rule_for[ref].restart_consumers and pending_token(one)
    }


def plan_rolls(
    snapshot: Snapshot, planned: Mapping[Ref, Change], outcomes: Mapping[Ref, Change]
) -> list[Change]:
    """A workload waits while the write of one of its inputs has failed."""
    failures = (ref for ref, outcome in outcomes.items() if outcome.action == FAILED)
    unwritten = {ref for ref in failures if _changes_data(planned[ref]) or _may_be_due(snapshot, ref)}
    copies = awaiting_restart(snapshot, outcomes)
    pending = {
        ref: _Pending(pending_token(outcome), _keys_changed(outcome)) for ref, outcome in copies.items()
    }
    changes, workloads = [], {}
    for copy in pending:
        users = snapshot.consumers[copy]
        if isinstance(users, Failure):
            message = f"Its consumers are not restarted yet. {users.message}"
            changes.append(failed(copy, Failure(users.reason, message)))
        else:
            workloads.update(users)
    # A Rollout with a workloadRef is rolled through its Deployment.
    rollouts: dict[Ref, dict[Ref, Obj]] = {}
    for ref in sorted(workloads):
        if deployment := referenced_deployment(workloads[ref], ref.cluster):
            rollouts.setdefault(deployment, {})[ref] = workloads.pop(ref)
    return changes + [
        decide(partial(_roll, ref, pending, unwritten, rollouts.get(ref, {})), workloads[ref])
        for ref in sorted(workloads)
    ]


def plan_token_removal(
    snapshot: Snapshot, copies: Mapping[Ref, Change], rolls: Sequence[Change], plan_copy: _CopyPlanner | None
) -> list[Change]:
    """Takes the token off each of the `copies` whose consumers have all rolled."""
    unfinished = {change.ref for change in rolls if change.action == FAILED}
    return [
        decide(
            partial(_remove_token, ref, pending_token(outcome), outcome.writes, plan_copy), outcome.current
        )
        for ref, outcome in copies.items()
        if isinstance(users := snapshot.consumers[ref], dict) and unfinished.isdisjoint(users)
    ]


def _changes_data(change: Change) -> bool:
    return change.action == CREATED or bool(change.changed_keys)


def _may_be_due(snapshot: Snapshot, ref: Ref) -> bool:
    """A copy that could not be read, or whose source could not, may need a change as well."""
    rule = snapshot.destinations.rule_for[ref]
    unread = any(isinstance(snapshot.objects.get(one), Failure) for one in (ref, *rule.reads))
    return rule.restart_consumers and unread


def pending_token(outcome: Change) -> str:
    settled = outcome.writes or outcome.action == UNCHANGED
    return annotations_of(outcome.current).get(RESTART_PENDING, "") if settled else ""


def _keys_changed(outcome: Change) -> frozenset[str] | None:
    keys, earlier = restart_keys(outcome.current), restart_keys(outcome.before)
    we_sent_token = annotations_of(outcome.after).get(RESTART_PENDING) == pending_token(outcome)
    if keys is None or earlier is None or not (outcome.writes and we_sent_token):
        return keys
    mutated = ADMITTED in annotations_of(outcome.current) or changed_keys(outcome.after, outcome.current)
    # A webhook may have turned what we sent into what was there before, or changed other keys with it.
    return earlier.union(changed_keys(outcome.before, outcome.current)) if mutated else keys


def _roll(
    ref: Ref,
    pending: Mapping[Ref, _Pending],
    unwritten: Set[Ref],
    rollouts: Mapping[Ref, Obj],
    workload: Obj | None,
) -> Change:
    """`rollouts` are those that take their pod template from this workload."""
    if workload is None or not may_restart(workload):
        return Change(UNCHANGED, ref, bookkeeping=True)
    inputs = inputs_of(workload, ref.cluster)
    causes = {
        copy: pending[copy].token
        for copy in sorted(inputs)
        if copy in pending
        and any(pending[copy].concerns(one, inputs[copy]) for one in (workload, *rollouts.values()))
    }
    done = annotations_of(template_of(workload)).get(RESTARTED_FOR, "").split(",")
    if set(done).issuperset(causes.values()):
        return Change(UNCHANGED, ref, bookkeeping=True)
    if waiting_for := sorted(inputs.keys() & unwritten):
        return failed(
            ref,
            Failure(Reason.DEPENDENCY_FAILED, f"Not restarted until {waiting_for[0]} has been written too."),
            workload,
        )
    names = ", ".join(f"{copy.resource.kind} {copy.name}" for copy in causes)
    patch = {
        "spec": {
            "template": {"metadata": {"annotations": {RESTARTED_FOR: ",".join(sorted(causes.values()))}}}
        }
    }
    if obstacles := " ".join(_obstacles(ref, workload, rollouts)):
        reason, message = Reason.RESTART_REQUESTED, f"Its pod template is updated for {names}. {obstacles}"
    else:
        whom = f" {first_few(list(rollouts))}" if rollouts else ""
        reason, message = Reason.RESTARTED, f"Restarted{whom} for {names}."
    return Change(UPDATED, ref, workload, patch=patch, reason=reason, message=message)


def _obstacles(ref: Ref, workload: Obj, rollouts: Mapping[Ref, Obj]) -> Iterator[str]:
    """Why a new pod template may not replace all of the workload's pods."""
    only_a_template = rollouts and workload["spec"].get("replicas") == 0
    if not only_a_template and (message := obstacle(ref, workload).message):
        yield message
    for user, rollout in rollouts.items():
        if message := obstacle(user, rollout).message:
            yield f"{user} uses that template. {message}"
    if controller := controller_of(workload):
        yield f"It is controlled by {controller}, which may undo the change; restart it through that owner."


def _remove_token(
    ref: Ref, token: str, reported_already: bool, plan_copy: _CopyPlanner | None, copy: Obj | None
) -> Change:
    if not (copy and is_copy(ref, copy)) or annotations_of(copy).get(RESTART_PENDING) != token:
        return Change(UNCHANGED, ref, bookkeeping=True)
    finished = dict.fromkeys((RESTART_PENDING, RESTART_KEYS))
    message = "Finished the restarts that an earlier run began."
    change = Change(UPDATED, ref, copy, message=message, secret=True, bookkeeping=reported_already)
    # A patch would pass the stored data through the webhook a second time.
    if (
        plan_copy
        and ADMITTED in annotations_of(copy)
        and (planned := plan_copy(ref, copy)).action == UNCHANGED
        and planned.after
    ):
        annotations = {
            key: value for key, value in annotations_of(planned.after).items() if key not in finished
        }
        after = {**planned.after, "metadata": {**planned.after["metadata"], "annotations": annotations}}
        return replace(change, after=after, recreate=planned.recreate)
    return replace(change, patch={"metadata": {"annotations": finished}})
