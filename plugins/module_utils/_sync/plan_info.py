"""The state of each copy for resource_sync_info, from the plan that resource_sync would carry out. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._engine.change import (
    CREATED,
    DELETED,
    FAILED,
    SKIPPED,
    UNCHANGED,
    UPDATED,
    Change,
    changed_keys,
    failed,
)
from .._engine.names import first_few
from .._engine.read import Found
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import SECRET, Obj, Ref, annotations_of
from . import metadata
from .namespaces import Selection
from .payload import build_payload, wanted_copy, would_spoil
from .plan import CopyPlan
from .plan_accounts import Accounts, Links, plan_accounts
from .plan_prune import plan_prunes
from .plan_restarts import pending_token
from .plan_rollout import begun, governed, holding_failures
from .snapshot import Snapshot
from .sources import Source
from .spec import Rule, Spec

STATES = ("synced", "drifted", "missing", "conflict", "orphaned", "source_missing", "unknown")
_BY_ACTION = {UNCHANGED: "synced", UPDATED: "drifted", CREATED: "missing", DELETED: "orphaned"}
_BY_REASON: dict[str, str] = {
    Reason.CONFLICT: "conflict",
    Reason.DESTINATION_IS_SOURCE: "conflict",
    Reason.INJECTION_CONFLICT: "conflict",
    Reason.KEY_COLLISION: "conflict",
    Reason.KEY_MISSING: "source_missing",
    Reason.NAMESPACE_MISSING: "missing",
    Reason.PRUNE_HELD: "orphaned",
    Reason.RECREATE_BLOCKED: "drifted",
    Reason.ROLLOUT_FAILED: "drifted",
    Reason.SOURCE_EMPTY: "source_missing",
    Reason.SOURCE_INVALID: "source_missing",
    Reason.SOURCE_MISSING: "source_missing",
    Reason.SOURCE_UNKNOWN: "unknown",
    Reason.TERMINATING: "drifted",
    Reason.TOKEN_NOT_ISSUED: "source_missing",
}


class Finding(NamedTuple):
    sources: Sequence[Ref]
    change: Change


def is_a_state(reason: Reason) -> bool:
    """Whether the reason is reported as a copy's state. Any other, such as a failed read, fails the task."""
    return reason in _BY_REASON


def describe(spec: Spec, snapshot: Snapshot, findings: Sequence[Finding], *, failures: bool) -> Obj:
    """The module's result. `findings` are sorted."""
    entries = [(found.change.ref.resource == SECRET, _entry(found)) for found in findings]
    counts = Counter(entry["state"] for _is_secret, entry in entries)
    pending = any(change.writes or change.action == FAILED for _source, change in findings)
    return {
        "in_sync": not (failures or pending) and _compared_enough(spec, snapshot),
        "summary": {state: counts[state] for state in STATES},
        "secrets": [entry for is_secret, entry in entries if is_secret],
        "configs": [entry for is_secret, entry in entries if not is_secret],
    }


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda found: (list(map(_order, found.sources)), _order(found.change.ref)))


def _compared_enough(spec: Spec, snapshot: Snapshot) -> bool:
    """Nothing to compare is no proof of being in sync: the copies may be deleted, or a pattern mistyped."""
    if not spec.rules:
        return bool(snapshot.inventory)
    unmatched = {
        rule
        for (rule, _cluster), parts in snapshot.destinations.unmatched.items()
        if any(part.text for part in parts)
    }
    idle = {rule for rule in spec.rules if not rule.absent} - set(snapshot.destinations.rule_for.values())
    return idle.isdisjoint(unmatched) and len(idle) < len(spec.rules)


def from_rules(
    spec: Spec, snapshot: Snapshot, plan: CopyPlan, others: Mapping[Ref, Change]
) -> Iterator[Finding]:
    """`others` replace the plan's changes, where more than the copy itself is amiss."""
    for ref, change in {**plan.changes, **others}.items():
        if change.action == UNCHANGED and pending_token(change):
            change = replace(
                change,
                action=UPDATED,
                reason=Reason.RESTART_PENDING,
                message="Its consumers have yet to be restarted.",
            )
        if change.reason != Reason.NAMESPACE_TERMINATING and (change.action != UNCHANGED or change.before):
            rule = snapshot.destinations.rule_for[ref]
            yield Finding(metadata.sources_of(ref, change.before) if rule.absent else rule.origins, change)
    for change in plan_prunes(spec, snapshot, plan):
        yield Finding(metadata.sources_of(change.ref, change.before), change)


def unlinked(links: Links, accounts: Accounts) -> dict[Ref, Change]:
    """The copies that the wrong ServiceAccounts list, or whose accounts could not be read."""
    found = {}
    for ref, patterns in links.items():
        if changes := plan_accounts({ref: patterns}, accounts):
            message = f"The imagePullSecrets of {first_few([change.ref for change in changes])} differ."
            found[ref] = Change(UPDATED, ref, message=message) if changes[0].writes else changes[0]
    return found


def in_rollout(snapshot: Snapshot, plan: CopyPlan) -> dict[Ref, Change]:
    """The copies that a failed rollout holds back, or whose consumers have not been seen to be ready."""
    rule_for, found = governed(snapshot), {}
    causes = {rule_for[record.copy]: record.notes.get("cause") for record in holding_failures(snapshot, plan)}
    for ref, rule in rule_for.items():
        change, has_begun = plan.changes[ref], begun(snapshot, ref)
        if rule in causes and (has_begun or change.changed_keys or change.action == CREATED):
            message = f"The source's value failed its rollout. {causes[rule]}"
            found[ref] = replace(change, action=FAILED, reason=Reason.ROLLOUT_FAILED, message=message)
        elif has_begun and change.action == UNCHANGED:
            message = "Its rollout has not ended."
            found[ref] = replace(change, action=UPDATED, reason=Reason.ROLLOUT_WAITING, message=message)
    return found


def annotated_sources(spec: Spec, snapshot: Snapshot) -> list[Ref]:
    """The sources that the copies name, and that the task may read."""
    sources = {metadata.source_of(ref, copy) for ref, copy in snapshot.inventory.items()}
    reachable = {"", *spec.clusters}
    return sorted(one for one in sources if one and one.cluster in reachable and spec.allows(one.namespace))


def from_annotations(snapshot: Snapshot, found: Mapping[Ref, Found]) -> Iterator[Finding]:
    """With no rules, each copy's data is compared with the source and keys that its annotations name."""
    for ref, copy in snapshot.inventory.items():
        source, keys = metadata.source_of(ref, copy), metadata.key_choice_of(copy)
        if source is None or keys is None or source not in found:
            message = "Its source is not recorded, or lies outside clusters and allowed_namespaces."
            if metadata.SOURCES in annotations_of(copy):
                message = (
                    "Only the rules can tell what a bundle, or a copy of inline or several sources, holds."
                )
            unknown = failed(ref, Failure(Reason.SOURCE_UNKNOWN, message), copy)
            yield Finding(metadata.sources_of(ref, copy), unknown)
            continue
        origin = Source(str(source), source.resource, source, *keys)
        type_ = copy.get("type", "") if metadata.has_chosen_type(copy) else ""
        rule = Rule("", (origin,), ref.resource, ref.name, Selection(None), type=type_)
        try:
            yield Finding([source], _compare(ref, copy, rule, found, snapshot.now))
        except Failure as failure:
            yield Finding([source], failed(ref, failure, copy))


def _compare(ref: Ref, copy: Obj, rule: Rule, found: Mapping[Ref, Found], now: float) -> Change:
    # The copy's own labels and annotations stand in for the rule's, as they may mark an injected key.
    payload = replace(
        build_payload(rule, found, now),
        labels=copy["metadata"]["labels"],
        annotations=annotations_of(copy),
    )
    wanted = wanted_copy(ref, rule, payload, "", copy)
    wanted = payload.admission.expected(wanted, copy)
    keys = changed_keys(copy, wanted)
    if spoilt := would_spoil(rule, payload, copy, keys, now):
        raise spoilt
    drifted = keys or copy.get("type") != wanted.get("type")
    return Change(UPDATED if drifted else UNCHANGED, ref, copy, changed_keys=keys)


def _entry(found: Finding) -> Obj:
    change = found.change
    state = _BY_REASON.get(change.reason) or _BY_ACTION.get(change.action, "unknown")
    if (change.action, change.reason) == (SKIPPED, Reason.TERMINATING):
        state = "orphaned"
    entry: Obj = {
        "source": found.sources[0].describe() if found.sources else {},
        "destination": change.ref.describe(),
        "state": state,
    }
    if found.sources[1:]:
        entry["sources"] = [source.describe() for source in found.sources]
    details = {"changed_keys": list(change.changed_keys), "reason": change.reason, "message": change.message}
    return {**entry, **{key: value for key, value in details.items() if value}}


def _order(ref: Ref) -> tuple[str, ...]:
    return ref.namespace, ref.name, ref.cluster, ref.resource.kind
