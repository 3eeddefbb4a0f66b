"""Decides which of a set's copies no rule wants, and whether it is safe to delete them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Optional, TypeVar

from ..engine.change import FAILED, SKIPPED, UNCHANGED, Change, decide
from ..engine.ownership import controller_of
from ..kube.errors import Failure
from ..kube.resources import Obj, Ref, Resource
from . import marks
from .observe import Observed
from .plan import Plan, deletion
from .rules import Request, Rule

# What ties a copy to a rule that may have made it: the source, or the copy's kind and name.
_Clue = Optional[Ref]
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_READ_FAILED = "Not deleted, because something could not be read."
_RULE_FAILED = "Not pruned while a rule that may have made it cannot be carried out."


def plan_prunes(request: Request, observed: Observed, plan: Plan) -> list[Change]:
    """To be applied after the plan's changes."""
    unwanted = dict(_unwanted(request, observed))
    if request.remove_set:
        blind = observed.cluster_failures.keys()
        return [
            _held(ref, obj, _READ_FAILED) if ref.cluster in blind else _prune(request, ref, obj) for ref, obj in unwanted.items()
        ]

    doubts = _Doubts(request, observed, plan)
    # By uid, so that a copy that is held is not pruned under a second name for its cluster.
    holds = {obj["metadata"]["uid"]: hold for ref, obj in unwanted.items() if (hold := doubts.hold(ref, obj))}
    last_stage = max(observed.targets.depth.values(), default=0) + 1
    changes = []
    for ref, obj in unwanted.items():
        if hold := holds.get(obj["metadata"]["uid"]):
            changes.append(replace(hold, ref=ref))
        else:
            changes.append(replace(_prune(request, ref, obj), stage=last_stage, needs=doubts.writes_to_await(ref, obj)))
    return changes


class _Doubts:
    """The reasons to keep a copy that no rule wants. Each public method after `hold` is one; the properties are their indexes."""

    def __init__(self, request: Request, observed: Observed, plan: Plan) -> None:
        self._rules, self._observed, self._targets, self._plan = request.rules, observed, observed.targets, plan
        self._awaited: dict[tuple[str, tuple[_Clue, ...]], frozenset[Ref]] = {}

    def hold(self, ref: Ref, obj: Obj) -> Change | None:
        clues = _clues_of_copy(ref, obj)
        if self.a_source_is_unread or self.cluster_is_unread(ref) or self.may_be_wanted_in_an_unread_cluster(ref):
            return _held(ref, obj, _READ_FAILED)
        if self.exclusion_is_mistyped(ref) or self.its_rule_failed(ref, clues):
            return _held(ref, obj, _RULE_FAILED)
        mistake = self.unmatched_destination(ref, clues) or self.forgotten_clusters(ref, clues)
        if not mistake and (rule := self.rule_with_mistyped_source(ref, clues)):
            if rule in self._failed_rules:
                return _held(ref, obj, _RULE_FAILED)
            mistake = f"{rule.field}.source does not exist, and may be a misspelling of this copy's source"
        if not mistake:
            return None
        # It fails, since nothing else does, and the user may believe that the copy is gone.
        advice = "Correct it, or delete the copy by a rule with state: absent."
        return Change(FAILED, ref, obj, reason="PruneHeld", message=f"Not pruned while {mistake}. {advice}")

    @cached_property
    def a_source_is_unread(self) -> bool:
        return any(rule.reads and isinstance(self._observed.objects[rule.reads], Failure) for rule in self._rules)

    def cluster_is_unread(self, ref: Ref) -> bool:
        return ref.cluster in self._unread_clusters

    def may_be_wanted_in_an_unread_cluster(self, ref: Ref) -> bool:
        """Two entries of `clusters` may point to the same cluster."""
        rules = self._rules_for_unread_clusters.get((ref.resource, ref.name), ())
        return any(ref.cluster not in rule.clusters and rule.selection.may_select(ref.namespace) for rule in rules)

    def exclusion_is_mistyped(self, ref: Ref) -> bool:
        return ref in self._targets.withheld

    def its_rule_failed(self, ref: Ref, clues: tuple[_Clue, ...]) -> bool:
        return any(clue in self._stalled_clues or (ref.cluster, clue) in self._failing_clues for clue in clues)

    def unmatched_destination(self, ref: Ref, clues: tuple[_Clue, ...]) -> str:
        """A glob, selector or list of its rule matches nothing here. Naming the namespace in `exclude` settles the doubt."""
        for rule in (rule for clue in clues for rule in self._rules_by_clue.get(clue, ())):
            if not rule.clusters:
                return f"{rule.field}.destination.clusters is an empty list"
            for part in self._targets.unmatched.get((rule, ref.cluster), ()):
                if ref.namespace not in rule.selection.exclude.names and part.may_mean(ref.namespace):
                    return f"{part} matches no namespace"
        return ""

    def forgotten_clusters(self, ref: Ref, clues: tuple[_Clue, ...]) -> str:
        """It stands in an entry of `clusters`, and no rule that would make such a copy names any."""
        rules = self._rules_by_result.get(clues, ()) if ref.cluster else ()
        if rules and all(rule.clusters == ("",) for rule in rules):
            return f"{rules[0].field}.destination lacks clusters"
        return ""

    def rule_with_mistyped_source(self, ref: Ref, clues: tuple[_Clue, ...]) -> Rule | None:
        """A mistyped source also names the copies, so no clue is left but the namespace where its rule has no copy."""
        source = clues[0]
        for rule in self._rules_lacking_a_copy.get((ref.cluster, ref.namespace), ()):
            if rule.name == ref.name or (rule.resource == ref.resource and rule in self._failed_rules):
                return rule
            # A source that may be missing is often missing for good, and must not hold every copy beside it.
            alike = source and rule.source and (source.namespace == rule.source.namespace or source.name == rule.source.name)
            if rule.resource == ref.resource and alike:
                return rule
        return None

    def writes_to_await(self, ref: Ref, obj: Obj) -> frozenset[Ref]:
        """The writes of the rules that may have made the copy. If one of them fails, the copy stays."""
        key = (ref.cluster, _clues_of_copy(ref, obj))
        if key not in self._awaited:
            self._awaited[key] = frozenset().union(*(self._writes_by_clue.get((ref.cluster, clue), ()) for clue in key[1]))
        return self._awaited[key]

    @cached_property
    def _unread_clusters(self) -> set[str]:
        unread = (ref.cluster for ref, found in self._observed.objects.items() if isinstance(found, Failure))
        return {*self._observed.cluster_failures, *unread, *(cluster for _rule, cluster in self._targets.unexpanded)}

    @cached_property
    def _rules_for_unread_clusters(self) -> dict[tuple[Resource, str], list[Rule]]:
        rules = (rule for rule in self._rules if not self._unread_clusters.isdisjoint(rule.clusters))
        return _grouped(((rule.resource, rule.name), rule) for rule in rules)

    @cached_property
    def _rules_by_clue(self) -> dict[_Clue, list[Rule]]:
        """Only those that want copies, and whose destination is in doubt."""
        unmatched = {rule for rule, _cluster in self._targets.unmatched}
        rules = (rule for rule in self._rules if not rule.absent and (rule in unmatched or not rule.clusters))
        return _grouped((clue, rule) for rule in rules for clue in _clues(rule))

    @cached_property
    def _rules_by_result(self) -> dict[tuple[_Clue, ...], list[Rule]]:
        return _grouped((_clues(rule), rule) for rule in self._rules if not rule.absent)

    @cached_property
    def _rules_lacking_a_copy(self) -> dict[tuple[str, str], list[Rule]]:
        """By cluster and namespace: the rules that have no copy there, and whose source cannot give one."""
        return _grouped(
            ((ref.cluster, ref.namespace), rule)
            for ref, rule in self._targets.rule_for.items()
            if ref not in self._observed.inventory and (rule in self._plan.stalled or self._source_is_missing(rule))
        )

    def _source_is_missing(self, rule: Rule) -> bool:
        return rule.reads is not None and rule.reads not in self._targets.rule_for and self._observed.objects[rule.reads] is None

    @cached_property
    def _failed_rules(self) -> set[Rule]:
        return {self._targets.rule_for[ref] for ref, change in self._plan.changes.items() if change.action == FAILED}

    @cached_property
    def _stalled_clues(self) -> set[_Clue]:
        return {clue for rule in self._plan.stalled for clue in _clues(rule)}

    @cached_property
    def _failing_clues(self) -> set[tuple[str, _Clue]]:
        failed = (ref for ref, change in self._plan.changes.items() if change.action == FAILED)
        return {(ref.cluster, clue) for ref in failed for clue in _clues(self._targets.rule_for[ref])}

    @cached_property
    def _writes_by_clue(self) -> dict[tuple[str, _Clue], list[Ref]]:
        writes = (ref for ref, change in self._plan.changes.items() if change.writes)
        return _grouped(((ref.cluster, clue), ref) for ref in writes for clue in _clues(self._targets.rule_for[ref]))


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


def _clues(rule: Rule) -> tuple[_Clue, ...]:
    return tuple(clue for clue in (rule.source, Ref(rule.resource, "", rule.name)) if clue)


def _clues_of_copy(ref: Ref, obj: Obj) -> tuple[_Clue, ...]:
    return marks.source_of(ref, obj), Ref(ref.resource, "", ref.name)


def _grouped(pairs: Iterable[tuple[_Key, _Value]]) -> dict[_Key, list[_Value]]:
    groups: dict[_Key, list[_Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def _held(ref: Ref, obj: Obj, message: str) -> Change:
    return Change(SKIPPED, ref, obj, reason="PruneHeld", message=message)


def _prune(request: Request, ref: Ref, obj: Obj) -> Change:
    return decide(partial(_delete_if_still_ours, request.sync_set, ref, marks.source_of(ref, obj)), obj)


def _delete_if_still_ours(sync_set: str, ref: Ref, source: Ref | None, found: Obj | None) -> Change:
    if found and not (
        marks.is_copy(ref, found) and (marks.sync_set_of(found), marks.source_of(ref, found)) == (sync_set, source)
    ):
        return Change(UNCHANGED, ref, found)
    if found and (owner := controller_of(found)):
        return _held(ref, found, f"Not deleted, because {owner} controls it. Delete it by hand, or remove that owner reference.")
    return deletion(ref, found)
