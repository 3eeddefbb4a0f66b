"""Decides which of a set's copies no rule wants, and whether it is safe to delete them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from ..engine.change import FAILED, SKIPPED, UNCHANGED, Change, decide
from ..kube.errors import Failure
from ..kube.resources import Obj, Ref, Resource
from . import marks
from .observe import Observed
from .plan import Plan, deletion
from .rules import Request, Rule

_READ_FAILED = "Not deleted, because something could not be read."


def plan_prunes(request: Request, observed: Observed, plan: Plan) -> list[Change]:
    """To be applied after the plan's changes."""
    unwanted = dict(_unwanted(request, observed))
    if request.remove_set:
        blind = observed.cluster_failures.keys()
        return [
            _held(ref, obj, _READ_FAILED) if ref.cluster in blind else _prune(request, ref, obj) for ref, obj in unwanted.items()
        ]
    if not unwanted:
        return []

    in_doubt = _in_doubt_after_failed_reads(request, observed, unwanted)
    # A copy may be a rule's if it has that rule's source or its destination name.
    stalled = {clue for rule in plan.stalled for clue in _clues(rule)}
    unmatched = {clue: rule for rule in observed.targets.unmatched for clue in _clues(rule)}
    # A mistyped source changes both, as it also names the copies. So where a rule lacks its copy, any other may be that one.
    lacking = {
        ref._replace(name="")
        for ref, change in plan.changes.items()
        if change.action == FAILED and observed.targets.rule_for[ref] in plan.stalled and ref not in observed.inventory
    }
    at_stake: dict[tuple[str, Ref | None], set[Ref]] = {}
    for ref, change in plan.changes.items():
        if change.writes or change.action == FAILED:
            for clue in _clues(observed.targets.rule_for[ref]):
                at_stake.setdefault((ref.cluster, clue), set()).add(ref)
    failing = {key for key, refs in at_stake.items() if any(plan.changes[ref].action == FAILED for ref in refs)}

    changes = []
    needs_by_keys: dict[tuple[tuple[str, Ref | None], ...], frozenset[Ref]] = {}
    last_stage = max(observed.targets.depth.values(), default=0) + 1
    for ref, obj in unwanted.items():
        clues = (marks.source_of(ref, obj), Ref(ref.resource, "", ref.name))
        keys = tuple((ref.cluster, clue) for clue in clues)
        if ref in in_doubt:
            changes.append(_held(ref, obj, _READ_FAILED))
        elif suspect := next((unmatched[clue] for clue in clues if clue in unmatched), None):
            # It fails, since nothing else does, and the user may believe that the copy is gone.
            advice = "Correct it, or delete the copy by a rule with state: absent."
            message = f"Not pruned while {suspect.field}.destination.namespaces matches no namespace. {advice}"
            changes.append(Change(FAILED, ref, obj, reason="PruneHeld", message=message))
        elif ref._replace(name="") in lacking or not (stalled.isdisjoint(clues) and failing.isdisjoint(keys)):
            changes.append(_held(ref, obj, "Not pruned while a rule that may have made it cannot be carried out."))
        else:
            if keys not in needs_by_keys:
                needs_by_keys[keys] = frozenset().union(*(at_stake.get(key, ()) for key in keys))
            changes.append(replace(_prune(request, ref, obj), stage=last_stage, needs=needs_by_keys[keys]))
    return changes


def within_limit(request: Request, changes: list[Change], prunes: list[Change]) -> list[Change]:
    """All the changes, with every write refused in a cluster where too much would be pruned."""
    counts = Counter(change.ref.cluster for change in prunes if change.writes)
    over = {
        cluster: count for cluster, count in counts.items() if request.prune_limit is not None and count > request.prune_limit
    }

    def refused(change: Change, what: str) -> Change:
        if not change.writes or change.ref.cluster not in over:
            return change
        excess = f"{over[change.ref.cluster]} copies would be pruned, above the prune_limit of {request.prune_limit}"
        return change.instead(FAILED, "PruneLimitExceeded", f"{what}: {excess}. Check the rules, or raise the limit.")

    return [refused(change, "Not written") for change in changes] + [refused(change, "Not deleted") for change in prunes]


def _unwanted(request: Request, observed: Observed) -> Iterator[tuple[Ref, Obj]]:
    if request.remove_set:
        yield from observed.inventory.items()
        return
    # By uid as well: under a second name for one cluster, a source or a wanted copy has another address.
    in_use = {obj["metadata"]["uid"] for obj in observed.objects.values() if isinstance(obj, dict)}
    for ref, obj in observed.inventory.items():
        wanted = ref in observed.targets.rule_for or obj["metadata"]["uid"] in in_use
        if not (wanted or observed.namespaces[ref.cluster].appeared_later(ref.namespace)):
            yield ref, obj


def _in_doubt_after_failed_reads(request: Request, observed: Observed, copies: Iterable[Ref]) -> set[Ref]:
    unread = {ref for ref, found in observed.objects.items() if isinstance(found, Failure)}
    if any(rule.reads in unread for rule in request.rules):
        return set(copies)
    blind = {*observed.cluster_failures, *(ref.cluster for ref in unread), *(c for _rule, c in observed.targets.unexpanded)}
    unseen: dict[tuple[Resource, str], list[Rule]] = {}
    for rule in request.rules:
        if not blind.isdisjoint(rule.clusters):
            unseen.setdefault((rule.resource, rule.name), []).append(rule)

    def may_be_wanted_under_another_name(ref: Ref) -> bool:
        rules = unseen.get((ref.resource, ref.name), ())
        return any(ref.cluster not in rule.clusters and rule.selection.may_select(ref.namespace) for rule in rules)

    return {ref for ref in copies if ref.cluster in blind or may_be_wanted_under_another_name(ref)}


def _clues(rule: Rule) -> list[Ref]:
    return [clue for clue in (rule.source, Ref(rule.resource, "", rule.name)) if clue]


def _held(ref: Ref, obj: Obj, message: str) -> Change:
    return Change(SKIPPED, ref, obj, reason="PruneHeld", message=message)


def _prune(request: Request, ref: Ref, obj: Obj) -> Change:
    return decide(partial(_delete_if_still_ours, request.sync_set, ref, marks.source_of(ref, obj)), obj)


def _delete_if_still_ours(sync_set: str, ref: Ref, source: Ref | None, found: Obj | None) -> Change:
    if found and not (
        marks.is_copy(ref, found) and (marks.sync_set_of(found), marks.source_of(ref, found)) == (sync_set, source)
    ):
        return Change(UNCHANGED, ref, found)
    return deletion(ref, found)
