"""Rolls the consumers of changed copies exactly once, wherever a run is killed.

The write that changes a copy's data also puts a random mark on it. Each consumer's pod template then gets the marks of its
inputs, which rolls it, and last the marks are taken off the copies. A later run that finds a mark carries on from there.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from functools import partial
from typing import Callable, NamedTuple, Optional

from ..engine.admission import must_resend
from ..engine.change import FAILED, UNCHANGED, UPDATED, Change, decide, failed
from ..engine.content import changed_keys
from ..engine.ownership import PREFIX, controller_of
from ..kube.errors import Failure
from ..kube.resources import ADMITTED, Obj, Ref, annotations_of
from .consumers import Consumers, has_ready_pods, inputs_of
from .marks import RESTART_KEYS, RESTART_PENDING, is_copy, restart_keys

RESTARTED_FOR = PREFIX + "restarted-for"
# The copy did not exist. Pods that wait for it start by themselves, so only workloads with ready pods roll.
_NEW = "new-"

_CopyPlanner = Callable[[Ref, Optional[Obj]], Change]


class _Pending(NamedTuple):
    mark: str
    keys: frozenset[str] | None  # Those that changed; None for all.

    def concerns(self, workload: Obj, keys_read: frozenset[str] | None) -> bool:
        if self.mark.startswith(_NEW) and not has_ready_pods(workload):
            return False
        return self.keys is None or bool(self.keys if keys_read is None else self.keys & keys_read)


def restart_mark(consumers: Consumers, nonce: str, ref: Ref, found: Obj | None, keys: frozenset[str] | None) -> str:
    """A change that concerns no workload gets no mark, which saves the write that would take it off again."""
    version = found["metadata"].get("resourceVersion") if found else ""
    mark = ("" if found else _NEW) + hashlib.sha256(f"{nonce} {ref} {version}".encode()).hexdigest()[:12]
    users = consumers.users.get(ref)
    if not isinstance(users, list):
        return mark
    workloads = (consumers.workloads[user] for user in users)
    return mark if any(_Pending(mark, keys).concerns(one, inputs_of(one, ref.cluster).get(ref)) for one in workloads) else ""


def pending_mark(outcome: Change) -> str:
    settled = outcome.writes or outcome.action == UNCHANGED
    return annotations_of(outcome.current).get(RESTART_PENDING, "") if settled else ""


def plan_rolls(outcomes: Mapping[Ref, Change], unwritten: Set[Ref], consumers: Consumers) -> list[Change]:
    """For the marked copies in `outcomes`. A workload waits while one of its inputs is `unwritten`."""
    pending = {ref: _Pending(pending_mark(outcome), _keys_changed(outcome)) for ref, outcome in outcomes.items()}
    changes, workloads = [], set()
    for copy in pending:
        users = consumers.users[copy]
        if isinstance(users, Failure):
            changes.append(failed(copy, Failure(users.reason, f"Its consumers are not restarted yet. {users.message}")))
        else:
            workloads.update(users)
    return changes + [decide(partial(_roll, ref, pending, unwritten), consumers.workloads[ref]) for ref in sorted(workloads)]


def plan_unmarking(
    outcomes: Mapping[Ref, Change], rolls: list[Change], consumers: Consumers, plan_copy: _CopyPlanner
) -> list[Change]:
    """For the marked copies in `outcomes` whose consumers have all rolled."""
    unfinished = {change.ref for change in rolls if change.action == FAILED}
    changes = []
    for ref, outcome in outcomes.items():
        users = consumers.users[ref]
        if isinstance(users, list) and unfinished.isdisjoint(users):
            changes.append(decide(partial(_unmark, ref, pending_mark(outcome), outcome.writes, plan_copy), outcome.current))
    return changes


def _keys_changed(outcome: Change) -> frozenset[str] | None:
    keys, earlier = restart_keys(outcome.current), restart_keys(outcome.before)
    ours = annotations_of(outcome.after).get(RESTART_PENDING) == pending_mark(outcome)
    if keys is None or earlier is None or not (outcome.writes and ours):
        return keys
    mutated = ADMITTED in annotations_of(outcome.current) or changed_keys(outcome.after, outcome.current)
    # A webhook may have turned what we sent into what was there before, or changed other keys with it.
    return earlier.union(changed_keys(outcome.before, outcome.current)) if mutated else keys


def _roll(ref: Ref, pending: Mapping[Ref, _Pending], unwritten: Set[Ref], workload: Obj | None) -> Change:
    if workload is None:
        return Change(UNCHANGED, ref, bookkeeping=True)
    inputs = inputs_of(workload, ref.cluster)
    causes = {
        copy: pending[copy].mark for copy in sorted(inputs) if copy in pending and pending[copy].concerns(workload, inputs[copy])
    }
    done = annotations_of({"metadata": workload["spec"]["template"].get("metadata") or {}}).get(RESTARTED_FOR, "").split(",")
    if set(done).issuperset(causes.values()):
        return Change(UNCHANGED, ref, bookkeeping=True)
    if waiting_for := sorted(inputs.keys() & unwritten):
        return failed(ref, Failure("DependencyFailed", f"Not restarted until {waiting_for[0]} has been written too."), workload)
    names = ", ".join(f"{copy.resource.kind} {copy.name}" for copy in causes)
    patch = {"spec": {"template": {"metadata": {"annotations": {RESTARTED_FOR: ",".join(sorted(causes.values()))}}}}}
    if obstacles := " ".join(_obstacles(workload)):
        reason, message = "RestartRequested", f"Its pod template is updated for {names}. {obstacles}"
    else:
        reason, message = "Restarted", f"Restarted for {names}."
    return Change(UPDATED, ref, workload, patch=patch, reason=reason, message=message)


def _obstacles(workload: Obj) -> Iterator[str]:
    """Why a new pod template may not replace all of the workload's pods."""
    spec = workload["spec"]
    strategy = spec.get("updateStrategy") or {}
    partition, replicas = (strategy.get("rollingUpdate") or {}).get("partition") or 0, spec.get("replicas", 1)
    if replicas == 0:
        yield "It is scaled to zero, so it has no pod to replace."
    elif spec.get("paused"):
        yield "It is paused, so its pods stay until it is resumed."
    elif strategy.get("type") == "OnDelete":
        yield "Its update strategy is OnDelete, so its pods stay until they are deleted."
    elif partition >= replicas:
        yield f"No pod is replaced until its partition of {partition} is lowered."
    elif partition:
        yield f"{partition} of its {replicas} pods stay until its partition of {partition} is lowered."
    if controller := controller_of(workload):
        yield f"It is controlled by {controller}, which may undo the change; restart it through that owner."


def _unmark(ref: Ref, mark: str, reported_already: bool, plan_copy: _CopyPlanner, copy: Obj | None) -> Change:
    if not (copy and is_copy(ref, copy)) or annotations_of(copy).get(RESTART_PENDING) != mark:
        return Change(UNCHANGED, ref, bookkeeping=True)
    finished = dict.fromkeys((RESTART_PENDING, RESTART_KEYS))
    message = "Finished the restarts that an earlier run began."
    change = Change(UPDATED, ref, copy, message=message, secret=True, bookkeeping=reported_already)
    # A patch would pass the stored data through the webhook a second time.
    if must_resend(copy) and (planned := plan_copy(ref, copy)).action == UNCHANGED and planned.after:
        annotations = {key: value for key, value in annotations_of(planned.after).items() if key not in finished}
        return replace(change, after={**planned.after, "metadata": {**planned.after["metadata"], "annotations": annotations}})
    return replace(change, patch={"metadata": {"annotations": finished}})
