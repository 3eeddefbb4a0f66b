"""Decides which of a set's copies no rule wants, and whether it is safe to delete them. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

from .._engine.change import CREATED, FAILED, SKIPPED, UNCHANGED, Change, decide
from .._engine.names import grouped
from .._engine.ownership import controller_of
from .._engine.read import Found
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, Resource
from . import metadata
from .destinations import address
from .plan import CopyPlan, deletion
from .plan_rollout import has_work
from .snapshot import Snapshot
from .spec import Rule, Spec

# A copy does not name its rule. A rule may have made it if they share the source, or the kind and name.
_Origin = Ref
_READ_FAILED = "Not deleted, because something could not be read."
_RULE_FAILED = "Not pruned while a rule that may have made it cannot be carried out."


def plan_prunes(spec: Spec, snapshot: Snapshot, plan: CopyPlan) -> list[Change]:
    """A deletion or a hold for each copy that no rule wants. To be applied after the plan's changes."""
    unwanted = dict(unwanted_copies(spec, snapshot))
    if spec.remove_set:
        blind = snapshot.cluster_failures.keys()
        return [
            _held(ref, obj, _READ_FAILED) if ref.cluster in blind else _prune(spec, ref, obj)
            for ref, obj in unwanted.items()
        ]

    reasons = _Holds(spec, snapshot, plan)
    # By uid, so that a copy that is held is not pruned under a second name for its cluster.
    holds = {
        obj["metadata"]["uid"]: hold for ref, obj in unwanted.items() if (hold := reasons.hold(ref, obj))
    }
    changes = []
    for ref, obj in unwanted.items():
        if hold := holds.get(obj["metadata"]["uid"]):
            changes.append(replace(hold, ref=ref))
        else:
            changes.append(replace(_prune(spec, ref, obj), needs=reasons.writes_to_await(ref, obj)))
    return changes


class _Holds:
    """Each public method after `hold` is one reason to keep an unwanted copy. The properties are indexes."""

    def __init__(self, spec: Spec, snapshot: Snapshot, plan: CopyPlan) -> None:
        self._rules, self._snapshot, self._plan = spec.rules, snapshot, plan
        self._destinations = snapshot.destinations
        self._awaited: dict[tuple[str, tuple[_Origin, ...]], frozenset[Ref]] = {}

    def hold(self, ref: Ref, obj: Obj) -> Change | None:
        origins = _origins_of_copy(ref, obj)
        if (
            self.a_source_is_unread
            or self.cluster_is_unread(ref)
            or self.may_be_wanted_in_an_unread_cluster(ref)
        ):
            return _held(ref, obj, _READ_FAILED)
        if self.exclusion_is_mistyped(ref) or self.its_rule_failed(ref, origins):
            return _held(ref, obj, _RULE_FAILED)
        mistake = self.unmatched_destination(ref, origins) or self.forgotten_clusters(ref, origins)
        if not mistake and (rule := self.rule_with_mistyped_source(ref, origins)):
            if rule in self._failed_rules:
                return _held(ref, obj, _RULE_FAILED)
            mistake = f"{rule.field}.source does not exist, and may be a misspelling of this copy's source"
        if not mistake:
            return None
        # It fails, since nothing else does, and the user may believe that the copy is gone.
        advice = "Correct it, or delete the copy by a rule with state: absent."
        return Change(
            FAILED, ref, obj, reason=Reason.PRUNE_HELD, message=f"Not pruned while {mistake}. {advice}"
        )

    @cached_property
    def a_source_is_unread(self) -> bool:
        return any(
            isinstance(self._snapshot.objects[ref], Failure) for rule in self._rules for ref in rule.reads
        )

    def cluster_is_unread(self, ref: Ref) -> bool:
        return ref.cluster in self._unread_clusters

    def may_be_wanted_in_an_unread_cluster(self, ref: Ref) -> bool:
        """Two entries of `clusters` may point to the same cluster."""
        rules = self._rules_for_unread_clusters.get((ref.resource, ref.name), ())
        return any(
            ref.cluster not in rule.clusters and rule.selection.may_select(ref.namespace) for rule in rules
        )

    def exclusion_is_mistyped(self, ref: Ref) -> bool:
        return ref in self._destinations.withheld

    def its_rule_failed(self, ref: Ref, origins: tuple[_Origin, ...]) -> bool:
        return any(
            origin in self._blocked_origins or (ref.cluster, origin) in self._failing_origins
            for origin in origins
        )

    def unmatched_destination(self, ref: Ref, origins: tuple[_Origin, ...]) -> str:
        """A glob, selector or list of its rule matches nothing here, and `exclude` does not name this one."""
        for rule in (rule for origin in origins for rule in self._rules_by_origin.get(origin, ())):
            if not rule.clusters:
                return f"{rule.field}.destination.clusters is an empty list"
            for part in self._destinations.unmatched.get((rule, ref.cluster), ()):
                if ref.namespace not in rule.selection.exclude.names and part.may_mean(ref.namespace):
                    return f"{part} matches no namespace"
        return ""

    def forgotten_clusters(self, ref: Ref, origins: tuple[_Origin, ...]) -> str:
        """It stands in an entry of `clusters`, and no rule that would make such a copy names any."""
        rules = self._rules_by_result.get(origins, ()) if ref.cluster else ()
        if rules and all(rule.clusters == ("",) for rule in rules):
            return f"{rules[0].field}.destination lacks clusters"
        return ""

    def rule_with_mistyped_source(self, ref: Ref, origins: tuple[_Origin, ...]) -> Rule | None:
        """A mistyped source renames the copies too, so the only sign is that its rule has no copy here."""
        for rule in self._rules_lacking_a_copy.get((ref.cluster, ref.namespace), ()):
            if rule.name == ref.name or (rule.resource == ref.resource and rule in self._failed_rules):
                return rule
            # An optional source is often missing for good, and must not hold every copy beside it.
            alike = any(
                source.namespace == other.namespace or source.name == other.name
                for source in origins[:-1]
                for other in rule.objects
            )
            if rule.resource == ref.resource and alike:
                return rule
        return None

    def writes_to_await(self, ref: Ref, obj: Obj) -> frozenset[Ref]:
        """The writes of the rules that may have made the copy. If one of them fails, the copy stays."""
        key = (ref.cluster, _origins_of_copy(ref, obj))
        if key not in self._awaited:
            self._awaited[key] = frozenset().union(
                *(self._writes_by_origin.get((ref.cluster, origin), ()) for origin in key[1])
            )
        return self._awaited[key]

    @cached_property
    def _unread_clusters(self) -> set[str]:
        unread = (ref.cluster for ref, found in self._snapshot.objects.items() if isinstance(found, Failure))
        return {
            *self._snapshot.cluster_failures,
            *unread,
            *(cluster for _rule, cluster in self._destinations.unexpanded),
        }

    @cached_property
    def _rules_for_unread_clusters(self) -> dict[tuple[Resource, str], list[Rule]]:
        rules = (rule for rule in self._rules if not self._unread_clusters.isdisjoint(rule.clusters))
        return grouped(((rule.resource, rule.name), rule) for rule in rules)

    @cached_property
    def _rules_by_origin(self) -> dict[_Origin, list[Rule]]:
        """Only those that want copies, and whose destination is in doubt."""
        unmatched = {rule for rule, _cluster in self._destinations.unmatched}
        rules = (rule for rule in self._rules if not rule.absent and (rule in unmatched or not rule.clusters))
        return grouped((origin, rule) for rule in rules for origin in _origins(rule))

    @cached_property
    def _rules_by_result(self) -> dict[tuple[_Origin, ...], list[Rule]]:
        return grouped((_origins(rule), rule) for rule in self._rules if not rule.absent)

    @cached_property
    def _rules_lacking_a_copy(self) -> dict[tuple[str, str], list[Rule]]:
        """By cluster and namespace: the rules that have no copy there, and whose source cannot give one."""
        return grouped(
            ((ref.cluster, ref.namespace), rule)
            for ref, rule in self._destinations.rule_for.items()
            if ref not in self._snapshot.inventory
            and (rule in self._plan.blocked or self._source_is_missing(rule))
        )

    def _source_is_missing(self, rule: Rule) -> bool:
        return any(
            ref not in self._destinations.rule_for and self._snapshot.objects[ref] is None
            for ref in rule.reads
        )

    @cached_property
    def _failed_rules(self) -> set[Rule]:
        return {
            self._destinations.rule_for[ref]
            for ref, change in self._plan.changes.items()
            if change.action == FAILED
        }

    @cached_property
    def _blocked_origins(self) -> set[_Origin]:
        return {origin for rule in self._plan.blocked for origin in _origins(rule)}

    @cached_property
    def _failing_origins(self) -> set[tuple[str, _Origin]]:
        failed = (ref for ref, change in self._plan.changes.items() if change.action == FAILED)
        return {
            (ref.cluster, origin) for ref in failed for origin in _origins(self._destinations.rule_for[ref])
        }

    @cached_property
    def _writes_by_origin(self) -> dict[tuple[str, _Origin], list[Ref]]:
        writes = [*self._plan.deferred, *(ref for ref, change in self._plan.changes.items() if change.writes)]
        return grouped(
            ((ref.cluster, origin), ref)
            for ref in writes
            for origin in _origins(self._destinations.rule_for[ref])
        )


def over_limit(spec: Spec, prunes: Iterable[Change], recent: Collection[Ref] = ()) -> dict[str, str]:
    """The clusters where too much would be pruned, each with a sentence that says so.

    `recent` has the copies that were pruned in the last minute, which count too.
    """
    counts = Counter(ref.cluster for ref in {*recent, *(change.ref for change in prunes if change.writes)})
    when = {ref.cluster: " within a minute" for ref in recent}
    return {
        cluster: f"{count} copies would be pruned{when.get(cluster, '')},"
        f" above the prune_limit of {spec.prune_limit}"
        for cluster, count in counts.items()
        if spec.prune_limit is not None and count > spec.prune_limit
    }


def within_limit(change: Change, over: Mapping[str, str], what: str) -> Change:
    """The change, or its refusal: nothing at all is written to a cluster that is over the limit."""
    if not change.writes or change.ref.cluster not in over:
        return change
    message = f"{what}: {over[change.ref.cluster]}. Check the rules, or raise the limit."
    return change.instead(FAILED, Reason.PRUNE_LIMIT_EXCEEDED, message)


def possible_twins(plan: CopyPlan, prunes: Iterable[Change]) -> list[Ref]:
    """The copies that this run creates at the address of one that it would prune in another cluster.

    If both names point to one cluster, and the second was read late, they are the same object.
    """
    pruned = {address(change.ref) for change in prunes if change.writes}
    created = (ref for ref, change in plan.changes.items() if change.action == CREATED or change.recreate)
    return [ref for ref in created if address(ref) in pruned]


def without_twins(prunes: Iterable[Change], twins: Mapping[Ref, Found]) -> list[Change]:
    uids = {twin["metadata"]["uid"] for twin in twins.values() if isinstance(twin, dict)}
    unread = {address(ref) for ref, twin in twins.items() if isinstance(twin, Failure)}
    return [
        _held(change.ref, change.before, _READ_FAILED) if address(change.ref) in unread else change
        for change in prunes
        if change.before and change.before["metadata"]["uid"] not in uids
    ]


def needs_whole_plan(spec: Spec, snapshot: Snapshot, plan: CopyPlan) -> bool:
    """Whether the plan for a few namespaces has met something that can affect the others."""
    sources = spec.reads
    return bool(
        snapshot.cluster_failures
        or (spec.rollout and has_work(snapshot, plan))
        or snapshot.destinations.withheld
        or snapshot.destinations.unexpanded
        or any(unwanted_copies(spec, snapshot))
        or any(change.writes and ref in sources for ref, change in plan.changes.items())
    )


def unwanted_copies(spec: Spec, snapshot: Snapshot) -> Iterator[tuple[Ref, Obj]]:
    if spec.remove_set:
        copies = snapshot.inventory.items()
        yield from ((ref, obj) for ref, obj in copies if metadata.sync_set_of(obj) == spec.sync_set)
        return
    # By uid as well: under a second name for one cluster, a source or a wanted copy has another address.
    in_use = {obj["metadata"]["uid"] for obj in snapshot.objects.values() if isinstance(obj, dict)}
    for ref, obj in snapshot.inventory.items():
        wanted = ref in snapshot.destinations.rule_for or obj["metadata"]["uid"] in in_use
        if not (wanted or snapshot.namespaces[ref.cluster].appeared_later(ref.namespace)):
            yield ref, obj


def _origins(rule: Rule) -> tuple[_Origin, ...]:
    return *rule.origins, Ref(rule.resource, "", rule.name)


def _origins_of_copy(ref: Ref, obj: Obj) -> tuple[_Origin, ...]:
    return *metadata.sources_of(ref, obj), Ref(ref.resource, "", ref.name)


def _held(ref: Ref, obj: Obj, message: str) -> Change:
    return Change(SKIPPED, ref, obj, reason=Reason.PRUNE_HELD, message=message)


def _prune(spec: Spec, ref: Ref, obj: Obj) -> Change:
    return decide(partial(_delete_if_still_ours, spec.sync_set, ref, metadata.sources_of(ref, obj)), obj)


def _delete_if_still_ours(sync_set: str, ref: Ref, sources: tuple[Ref, ...], found: Obj | None) -> Change:
    if found and not (
        metadata.is_copy(ref, found)
        and (metadata.sync_set_of(found), metadata.sources_of(ref, found)) == (sync_set, sources)
    ):
        return Change(UNCHANGED, ref, found)
    if found and (owner := controller_of(found)):
        return _held(
            ref,
            found,
            f"Not deleted, because {owner} controls it. Delete it by hand, or remove that owner reference.",
        )
    return deletion(ref, found)
