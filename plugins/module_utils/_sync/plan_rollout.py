"""Cuts a rotation into waves, and decides what follows a failed one. Pure.

No run stores how far it got. That follows from the copies that still differ and from the records (see
records.py), so the next run finishes a killed one: it first waits for whatever has been written, and then
takes the first wave that has something left to write.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from .._engine.change import (
    CREATED,
    DATA_FIELDS,
    DELETED,
    FAILED,
    UNCHANGED,
    UPDATED,
    Change,
    changed_keys,
    decide,
)
from .._engine.read import Found
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import ADMITTED, Obj, Ref, annotations_of
from . import metadata
from .consumers import WORKLOADS, obstacle, unfinished
from .destinations import Place, place_of
from .payload import Payload, wanted_copy
from .plan import CopyPlan
from .plan_restarts import concerned_workloads, pending_token, restart_token
from .records import BEGUN, FAILED_VALUE, Record, by_failure, discard, store
from .snapshot import Snapshot
from .spec import Rule, Spec

_KINDS = {resource.kind: resource for resource in WORKLOADS}


class Schedule(NamedTuple):
    failures: list[Record]  # Those that still hold, because no source that they blame has changed.
    held: set[Ref]  # The copies of the rules in those failures, if they differ or have begun.
    unrestored: set[Ref]  # Those of them that have begun.
    blocked: dict[Rule, Failure]  # These cannot go on, as a failed read or write may hide an earlier wave.
    written: set[Ref]  # Their consumers must be ready before anything else is written.
    waves: list[set[Ref]]  # Those that have something left to write.
    rest: set[Ref]  # In namespaces with no workload that could show a bad value. They come last.
    stale: list[Record]


def governed(snapshot: Snapshot) -> dict[Ref, Rule]:
    """The copies that a rollout is about. Only a restart shows whether a workload can use a value."""
    return {ref: rule for ref, rule in snapshot.destinations.rule_for.items() if rule.restart_consumers}


def has_work(snapshot: Snapshot, plan: CopyPlan) -> bool:
    copies = governed(snapshot)
    return bool(
        plan.deferred
        or snapshot.unread_records
        or any(copy in copies for copy, _state in snapshot.records)
        or any(pending_token(plan.changes[ref]) for ref in copies)
    )


def cut(places: Sequence[Place], sizes: Sequence[int | str]) -> list[Sequence[Place]]:
    """A size is a count, or a percentage of all places that is rounded up. The rest are the last wave."""
    waves, start = [], 0
    for size in (*sizes, len(places)):
        count = size if isinstance(size, int) else math.ceil(len(places) * Fraction(size[:-1]) / 100)
        if wave := places[start : start + count]:
            waves.append(wave)
        start += count
    return waves


def under_way(snapshot: Snapshot, plan: CopyPlan) -> set[Ref]:
    """The copies whose consumers may have yet to roll, or to become ready."""
    return {ref for ref in governed(snapshot) if begun(snapshot, ref) or pending_token(plan.changes[ref])}


def begun(snapshot: Snapshot, ref: Ref) -> Record | None:
    """A run without `rollout` takes the annotation off the copy. A record that outlives it is outdated."""
    found = snapshot.objects.get(ref)
    outdated = isinstance(found, dict) and metadata.IN_ROLLOUT not in annotations_of(found)
    return None if outdated else snapshot.records.get((ref, BEGUN))


def plan_schedule(spec: Spec, snapshot: Snapshot, plan: CopyPlan) -> Schedule:
    rule_for, started, deferred = governed(snapshot), under_way(snapshot, plan), plan.deferred
    failures = holding_failures(snapshot, plan)
    held_rules = {rule_for[record.copy] for record in failures}
    blocked = dict(_blocked(snapshot, plan, started))
    going = {ref for ref in (*deferred, *started) if rule_for[ref] not in held_rules}
    held = started.union(deferred) - going
    stale = list(_stale(snapshot, plan, failures, blocked))
    busy = {rule_for[ref] for ref in going}
    blocked = {rule: why for rule, why in blocked.items() if rule in busy or snapshot.unread_records}
    going = {ref for ref in going if rule_for[ref] not in blocked}

    consumed = (ref for ref in going if ref in started or _has_canary(snapshot, deferred[ref]))
    order = {cluster: index for index, cluster in enumerate(spec.clusters)}
    places = sorted(set(map(place_of, consumed)), key=lambda place: (order[place[0]], place[1]))
    # A workload rolls once for all of its inputs, so a namespace's copies go together.
    together: dict[Place, set[Ref]] = {place_of(ref): set() for ref in going if ref in deferred}
    for ref in going:
        together.get(place_of(ref), set()).add(ref)
    written = going.difference(*together.values())
    sizes = spec.rollout.waves if spec.rollout else ()
    waves = [{ref for place in wave for ref in together.pop(place, ())} for wave in cut(places, sizes)]
    rest = {ref for refs in together.values() for ref in refs}
    unrestored = {ref for ref in held if begun(snapshot, ref)}
    return Schedule(
        failures, held, unrestored, blocked, written, [wave for wave in waves if wave], rest, stale
    )


def holding_failures(snapshot: Snapshot, plan: CopyPlan) -> list[Record]:
    """A failure holds while each record that it blames exists, and the source still has that value."""
    rule_for = governed(snapshot)
    failures = by_failure(
        one for one in snapshot.records.values() if one.state == FAILED_VALUE and one.copy in rule_for
    )

    def is_current(record: Record) -> bool:
        payload = plan.planners[rule_for[record.copy]].payload
        # An unusable source offers no new value to try, so the failure goes on holding.
        if not isinstance(payload, Payload) or plan.changes[record.copy].action == FAILED:
            return True
        return same_value(payload.body, record.body)

    holding: list[Record] = []
    for alike in failures:
        blamed = [record for record in alike if record.notes.get("blamed") and is_current(record)]
        if blamed and len(blamed) == blamed[0].notes["blamed"]:
            holding += filter(is_current, alike)
    return holding


def plan_begin(spec: Spec, snapshot: Snapshot, changes: Iterable[Change]) -> tuple[list[Change], list[Ref]]:
    """The records that must exist before these changes are made, and the consumers that are not ready."""
    stores, unready, sources = [], [], spec.reads
    for change in changes:
        ref, users = change.ref, concerned_workloads(snapshot, change)
        if not (change.writes and users):
            continue
        # The record of an unfinished rollout has the last good value, and the workloads that were ready then.
        earlier = begun(snapshot, ref)
        awaited = set(earlier.awaited if earlier else ())
        for user, workload in users.items():
            name = f"{user.resource.kind}/{user.name}"
            if name not in awaited and not obstacle(user, workload).keeps_all:
                if unfinished(user, workload):
                    unready.append(user)
                else:
                    awaited.add(name)
        created = bool(earlier.notes.get("created")) if earlier else change.before is None
        may_restore = spec.rollout and spec.rollout.rolls_back and ref not in sources
        previous = earlier.body if earlier else change.before if may_restore else None
        notes = {"awaited": sorted(awaited), "created": created}
        stores.append(store(ref, BEGUN, spec.sync_set, notes, previous, snapshot.records.get((ref, BEGUN))))
    return stores, sorted(set(unready))


def awaited_workloads(snapshot: Snapshot, copies: Iterable[Ref]) -> dict[Ref, set[Ref]]:
    """Each workload, with the copies that it is awaited for."""
    workloads: dict[Ref, set[Ref]] = {}
    for copy in copies:
        for entry in record.awaited if (record := begun(snapshot, copy)) else ():
            kind, _, name = str(entry).partition("/")
            if kind in _KINDS:
                workloads.setdefault(copy._replace(resource=_KINDS[kind], name=name), set()).add(copy)
    return workloads


def plan_failure(
    spec: Spec, snapshot: Snapshot, plan: CopyPlan, schedule: Schedule, blamed: Collection[Ref], notes: Obj
) -> list[Change]:
    """One record for each rule in the rollout, with the value that it was rolling out."""
    first: dict[Rule, Ref] = {}
    for ref in (*sorted(blamed), *sorted(schedule.written), *sorted(set().union(*schedule.waves))):
        first.setdefault(snapshot.destinations.rule_for[ref], ref)
    count = sum(ref in blamed for ref in first.values())
    changes = []
    for rule, ref in first.items():
        payload, change = plan.planners[rule].payload, plan.changes[ref]
        value = payload.body if isinstance(payload, Payload) and change.action != FAILED else change.before
        own_notes = {**notes, "blamed": count if ref in blamed else 0}
        known = snapshot.records.get((ref, FAILED_VALUE))
        # The failure holds from the moment that the blamed ones exist, so they come last.
        changes.append(store(ref, FAILED_VALUE, spec.sync_set, own_notes, value, known, stage=ref in blamed))
    return changes


def restorable(spec: Spec, snapshot: Snapshot, copies: Iterable[Ref]) -> dict[Ref, Record]:
    """The copies whose earlier state is known. A rollback never writes to a source."""
    records = ((ref, begun(snapshot, ref)) for ref in set(copies) - spec.reads)
    return {
        ref: record
        for ref, record in records
        if record and (record.body is not None or record.notes.get("created"))
        if not isinstance(snapshot.objects.get(ref), Failure)
    }


def plan_rollback(spec: Spec, snapshot: Snapshot, records: Mapping[Ref, Record], nonce: str) -> list[Change]:
    seen = {ref: found if isinstance(found := snapshot.objects.get(ref), dict) else None for ref in records}
    return [decide(partial(_restore, spec, snapshot, records[ref], nonce), seen[ref]) for ref in sorted(seen)]


def to_restart_for(outcome: Change, record: Record) -> Change:
    """A deleted copy cannot carry a restart token, so its record gives one."""
    if outcome.action == FAILED or outcome.current or record.body is not None or not record.awaited:
        return outcome
    token = record.obj["metadata"].get("uid", "")[:8]
    return Change(UNCHANGED, outcome.ref, {"metadata": {"annotations": {metadata.RESTART_PENDING: token}}})


def plan_finish(snapshot: Snapshot, copies: Iterable[Ref]) -> list[Change]:
    return [discard(snapshot.records[ref, BEGUN]) for ref in copies if (ref, BEGUN) in snapshot.records]


def leaving_rollouts(changes: Iterable[Change]) -> set[Ref]:
    """The copies that these changes delete, or that no rollout governs any longer."""
    return {
        one.ref
        for one in changes
        if one.writes and metadata.IN_ROLLOUT in annotations_of(one.before)
        if one.action == DELETED or metadata.IN_ROLLOUT not in annotations_of(one.after)
    }


def orphaned_records(spec: Spec, snapshot: Snapshot) -> list[Record]:
    """The records that pruning has listed, and that have neither a copy nor a rule."""
    wanted = set() if spec.remove_set else {(rule.resource, rule.name) for rule in spec.rules}
    return [
        record
        for record in snapshot.listed_records
        if (record.copy.resource, record.copy.name) not in wanted
        if record.copy not in snapshot.inventory and record.copy.cluster not in snapshot.cluster_failures
    ]


def same_value(one: Found, other: Found) -> bool:
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return one is other
    return not changed_keys(one, other) and one.get("type") == other.get("type")


def _has_canary(snapshot: Snapshot, change: Change) -> bool:
    """A wave with no workload to wait for would pass any value on to the next, which is larger."""
    users = concerned_workloads(snapshot, change).items()
    return any(not (obstacle(*user).keeps_all or unfinished(*user)) for user in users)


def _blocked(snapshot: Snapshot, plan: CopyPlan, started: set[Ref]) -> Iterator[tuple[Rule, Failure]]:
    for rule in snapshot.destinations.rules:
        for cluster in rule.clusters if rule.restart_consumers else ():
            unexpanded = snapshot.destinations.unexpanded.get((rule, cluster))
            if failure := snapshot.cluster_failures.get(cluster, unexpanded):
                yield rule, failure
    for ref, rule in governed(snapshot).items():
        change = plan.changes[ref]
        reads = (snapshot.objects.get(ref), snapshot.unread_records.get(place_of(ref)))
        yield from ((rule, one) for one in (*reads, snapshot.consumers.get(ref)) if isinstance(one, Failure))
        if ref in started and change.action == FAILED:
            yield rule, Failure(change.reason or Reason.ERROR, f"{ref}: {change.message}")


def _stale(
    snapshot: Snapshot, plan: CopyPlan, failures: Sequence[Record], blocked: Collection[Rule]
) -> Iterator[Record]:
    rule_for, holding, deferred = governed(snapshot), {record.copy for record in failures}, plan.deferred
    for (copy, state), record in snapshot.records.items():
        if copy not in rule_for or rule_for[copy] in blocked:
            continue
        # The `begun` record of a copy that is yet to change is replaced in its turn.
        if not (copy in holding if state == FAILED_VALUE else begun(snapshot, copy) or copy in deferred):
            yield record


def _restore(spec: Spec, snapshot: Snapshot, record: Record, nonce: str, found: Obj | None) -> Change:
    ref, body = record.copy, record.body
    # Another run may have written a newer value since the copy was read.
    if found and not (metadata.is_copy(ref, found) and same_value(found, snapshot.objects.get(ref))):
        return Change(UNCHANGED, ref, bookkeeping=True)
    if body is None:
        if not (found and record.awaited):  # No running workload was harmed, and one that starts may need it.
            return Change(UNCHANGED, ref, found, bookkeeping=True)
        message = "Deleted, as it did not exist before the rollout."
        return Change(DELETED, ref, found, reason=Reason.ROLLED_BACK, message=message, secret=True)
    if same_value(found, body):
        return Change(UNCHANGED, ref, found, bookkeeping=True)
    # The copy is missing if a run was killed while it replaced an immutable one.
    rule = snapshot.destinations.rule_for[ref]
    base = found or wanted_copy(ref, rule, Payload("", body, {}, {}, from_secret=False), spec.sync_set, None)
    keys, pending = changed_keys(found, body), metadata.restart_keys(found)
    due = None if pending is None else pending.union(keys)
    outdated = (ADMITTED, metadata.RESTART_PENDING, metadata.RESTART_KEYS)
    annotations = {key: value for key, value in annotations_of(base).items() if key not in outdated}
    annotations[metadata.IN_ROLLOUT] = "true"
    if token := restart_token(snapshot, nonce, ref, base, due):
        annotations.update(metadata.restart_annotations(token, due))
    after = {key: value for key, value in base.items() if key not in DATA_FIELDS}
    return Change(
        UPDATED if found else CREATED,
        ref,
        found,
        {**after, **body, "metadata": {**base["metadata"], "annotations": annotations}},
        Reason.ROLLED_BACK,
        "Restored to its value before the rollout.",
        keys,
        recreate=bool(found and (found.get("immutable") or found.get("type") != body.get("type"))),
        secret=found is None or metadata.is_from_secret(found),
    )
