"""Rolls the consumers of changed copies exactly once, wherever a run is killed.

The write that changes a copy's data also puts a random mark on it. Each consumer's pod template then gets the marks of its
inputs, which rolls it, and last the marks are taken off the copies. A later run that finds a mark carries on from there.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Set
from functools import partial

from ..engine.change import FAILED, UNCHANGED, UPDATED, Change, decide, failed
from ..engine.ownership import PREFIX
from ..kube.errors import Failure
from ..kube.resources import Obj, Ref, annotations_of
from .consumers import Consumers, has_ready_pods, inputs_of
from .marks import RESTART_PENDING, is_copy

RESTARTED_FOR = PREFIX + "restarted-for"
# The copy did not exist. Pods that wait for it start by themselves, so only workloads with ready pods roll.
_NEW = "new-"


def restart_mark(consumers: Consumers, nonce: str, ref: Ref, is_new: bool) -> str:
    """A copy that nothing uses gets no mark, which saves the write that would take it off again."""
    mark = (_NEW if is_new else "") + hashlib.sha256(f"{nonce} {ref}".encode()).hexdigest()[:12]
    users = consumers.users.get(ref)
    if isinstance(users, list) and not any(_concerns(mark, consumers.workloads[user]) for user in users):
        return ""
    return mark


def pending_mark(outcome: Change) -> str:
    settled = outcome.writes or outcome.action == UNCHANGED
    return annotations_of(outcome.current).get(RESTART_PENDING, "") if settled else ""


def plan_rolls(pending: Mapping[Ref, str], unwritten: Set[Ref], consumers: Consumers) -> list[Change]:
    """`pending` gives each marked copy's mark. A workload waits while one of its inputs is `unwritten`."""
    changes, workloads = [], set()
    for copy in pending:
        users = consumers.users[copy]
        if isinstance(users, Failure):
            changes.append(failed(copy, Failure(users.reason, f"Its consumers are not restarted yet. {users.message}")))
        else:
            workloads.update(users)
    return changes + [decide(partial(_roll, ref, pending, unwritten), consumers.workloads[ref]) for ref in sorted(workloads)]


def plan_unmarking(outcomes: Mapping[Ref, Change], rolls: list[Change], consumers: Consumers) -> list[Change]:
    """For the marked copies in `outcomes` whose consumers have all rolled."""
    unfinished = {change.ref for change in rolls if change.action == FAILED}
    changes = []
    for ref, outcome in outcomes.items():
        users = consumers.users[ref]
        if isinstance(users, list) and unfinished.isdisjoint(users):
            changes.append(decide(partial(_unmark, ref, pending_mark(outcome), outcome.writes), outcome.current))
    return changes


def _concerns(mark: str, workload: Obj) -> bool:
    return not mark.startswith(_NEW) or has_ready_pods(workload)


def _roll(ref: Ref, pending: Mapping[Ref, str], unwritten: Set[Ref], workload: Obj | None) -> Change:
    inputs = inputs_of(workload, ref.cluster) if workload else set()
    causes = {
        copy: pending[copy] for copy in sorted(inputs) if copy in pending and workload and _concerns(pending[copy], workload)
    }
    template = workload["spec"]["template"] if workload else {}
    done = ((template.get("metadata") or {}).get("annotations") or {}).get(RESTARTED_FOR, "").split(",")
    if workload is None or set(done).issuperset(causes.values()):
        return Change(UNCHANGED, ref, bookkeeping=True)
    if waiting_for := sorted(inputs & unwritten):
        return failed(ref, Failure("DependencyFailed", f"Not restarted until {waiting_for[0]} has been written too."), workload)
    message = "Restarted for " + ", ".join(f"{copy.resource.kind} {copy.name}" for copy in causes) + "."
    if workload["spec"].get("paused") or (workload["spec"].get("updateStrategy") or {}).get("type") == "OnDelete":
        message += " Its pods stay until it is resumed or they are deleted."
    patch = {"spec": {"template": {"metadata": {"annotations": {RESTARTED_FOR: ",".join(sorted(causes.values()))}}}}}
    return Change(UPDATED, ref, workload, patch=patch, reason="Restarted", message=message)


def _unmark(ref: Ref, mark: str, reported_already: bool, copy: Obj | None) -> Change:
    if not (copy and is_copy(ref, copy)) or annotations_of(copy).get(RESTART_PENDING) != mark:
        return Change(UNCHANGED, ref, bookkeeping=True)
    patch = {"metadata": {"annotations": {RESTART_PENDING: None}}}
    message = "Finished the restarts that an earlier run began."
    return Change(UPDATED, ref, copy, patch=patch, message=message, secret=True, bookkeeping=reported_already)
