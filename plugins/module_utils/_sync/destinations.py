"""Expands rules into destinations, and says which clusters and namespaces can be planned by themselves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Optional

from .._engine.names import grouped
from .._kube.errors import Failure, InvalidInput
from .._kube.resources import CONFIG_MAP, NAMESPACE, SECRET, SERVICE_ACCOUNT, Ref
from .namespaces import Namespaces
from .spec import Rule, Spec
from .typos import Unmatched, meant_to_exclude, unmatched_parts

MAX_DESTINATIONS = 100_000

# What to plan: for each cluster, some of its namespaces, or None for all of them.
Scope = Mapping[str, Optional[frozenset[str]]]
Place = tuple[str, str]  # A cluster and a namespace.


@dataclass
class Destinations:
    rules: list[Rule] = field(default_factory=list)  # Those that have a part in this plan.
    rule_for: dict[Ref, Rule] = field(default_factory=dict)
    # How many rules stand before this one in a chain A to B to C.
    depth: dict[Rule, int] = field(default_factory=dict)
    # Rules whose namespaces could not be told in a cluster.
    unexpanded: dict[tuple[Rule, str], Failure] = field(default_factory=dict)
    # The parts of a rule that match no namespace in a cluster.
    unmatched: dict[tuple[Rule, str], list[Unmatched]] = field(default_factory=dict)
    # Destinations that a rule reaches only because an exclusion is mistyped, with the cause. Left alone.
    withheld: dict[Ref, str] = field(default_factory=dict)

    @cached_property
    def links(self) -> set[Ref]:
        """The copies that are also sources."""
        return {source for rule in self.rules for source in rule.reads if source in self.rule_for}

    def by_rule(self) -> dict[Rule, list[Ref]]:
        return grouped((rule, ref) for ref, rule in self.rule_for.items())

    def with_upstream(self, refs: Iterable[Ref]) -> set[Rule]:
        """The rules of these copies, the rules that write their sources, and so on."""
        rules: set[Rule] = set()
        pending = {self.rule_for[ref] for ref in refs if ref in self.rule_for}
        while pending:
            rules |= pending
            pending = {writer for rule in pending for writer in self.writers_of_sources(rule)} - rules
        return rules

    def writers_of_sources(self, rule: Rule) -> list[Rule]:
        return [self.rule_for[source] for source in rule.reads if source in self.rule_for]


class Planned:
    """The copies that a session's runs have planned, by source. Runs that overlap may share it."""

    def __init__(self) -> None:
        self.copies: set[Ref] = set()
        self._copies_of: dict[Ref, set[Ref]] = {}

    def add(self, destinations: Destinations) -> None:
        for rule, refs in destinations.by_rule().items():
            self.copies.update(refs)
            for source in rule.reads:
                self._copies_of.setdefault(source, set()).update(refs)

    def discard(self, refs: Set[Ref]) -> None:
        if refs:
            for known in (self.copies, *self._copies_of.values()):
                known.difference_update(refs)

    def affected_by(self, focus: Set[Ref]) -> set[Ref]:
        """`focus`, with each source replaced by its copies. A link of a chain stays."""
        sources = {ref for ref in focus if self._copies_of.get(ref) and ref not in self.copies}
        return set(focus - sources).union(*(self._copies_of[ref] for ref in sources))


def expand(spec: Spec, namespaces: Mapping[str, Namespaces], scope: Scope) -> Destinations:
    """Refuses cycles, and two rules for one destination. An unread cluster is missing from `namespaces`."""
    destinations = Destinations()
    for rule in spec.rules:
        read = {cluster: namespaces[cluster] for cluster in rule.clusters if cluster in namespaces}
        mistyped = {} if spec.remove_set else meant_to_exclude(rule, read)
        in_scope = not rule.clusters or any(scope.get(cluster, ()) is None for cluster in rule.clusters)
        for cluster in filter(scope.__contains__, read):
            only = scope[cluster]
            among = None if only is None else only.union(name for _cluster, name in mistyped)
            try:
                selected = filter(spec.allows, read[cluster].select(rule.selection, among))
            except Failure as failure:
                destinations.unexpanded[rule, cluster] = failure
                continue
            refs = [Ref(rule.resource, namespace, rule.name, cluster) for namespace in selected]
            refs = [ref for ref in refs if ref not in rule.objects]
            if only is None and (parts := unmatched_parts(spec, rule, read[cluster], selects_any=bool(refs))):
                destinations.unmatched[rule, cluster] = parts
            in_scope = in_scope or bool(refs)
            for ref in refs:
                if cause := mistyped.get((cluster, ref.namespace)):
                    destinations.withheld[ref] = cause
                elif (earlier := destinations.rule_for.setdefault(ref, rule)) is not rule:
                    cause = f"{ref} is also a destination of {earlier.field}."
                    advice = "Narrow one of them, with exclude for instance."
                    raise InvalidInput(f"{rule.field}.destination", f"{cause} {advice}")
            check_count(len(destinations.rule_for))
        if in_scope:
            destinations.rules.append(rule)
    for rule in destinations.rules:
        _measure_depth(rule, destinations)
    return destinations


def check_count(destinations: int) -> None:
    if destinations > MAX_DESTINATIONS:
        cause = f"select more than the limit of {MAX_DESTINATIONS:,} destinations; split the task."
        raise InvalidInput("rules", cause)


def independent_scopes(spec: Spec, focus: Set[Ref] | None = None) -> list[Scope]:
    """One scope for each cluster, except that the clusters along a chain of copies share one.

    With `focus`, only the namespaces of those objects, unless one of them can affect other namespaces.
    """
    links = _possible_links(spec) if len(spec.clusters) > 1 or focus else set()
    groups = {cluster: frozenset([cluster]) for cluster in spec.clusters}
    for rule in spec.rules:
        for link in links.intersection(rule.reads):
            joined = groups[link.cluster].union(*(groups[cluster] for cluster in rule.clusters))
            groups.update(dict.fromkeys(joined, joined))
    distinct = [sorted(group) for group in dict.fromkeys(groups.values())]
    if focus is None or _affects_everything(spec, focus, links):
        return [dict.fromkeys(group) for group in distinct] or [{}]
    namespaces: dict[str, set[str]] = {cluster: set() for cluster in spec.clusters}
    for ref in (*focus, *links):
        namespaces.get(ref.cluster, set()).add(ref.namespace or ref.name)
    return [
        {cluster: frozenset(namespaces[cluster]) for cluster in group}
        for group in distinct
        if any(ref.cluster in group for ref in focus)
    ]


def place_of(ref: Ref) -> Place:
    return ref.cluster, ref.namespace


def address(ref: Ref) -> Ref:
    """Without the cluster. Two names may point to one cluster, so equal addresses may be one object."""
    return Ref(ref.resource, ref.namespace, ref.name)


def _affects_everything(spec: Spec, focus: Set[Ref], links: Set[Ref]) -> bool:
    sources = set(map(address, spec.reads))
    # The labels of its namespace decide whether a link of a chain is written.
    sources.update(Ref(NAMESPACE, "", link.namespace) for link in links)
    kinds = (SECRET, CONFIG_MAP, NAMESPACE, SERVICE_ACCOUNT)
    return spec.remove_set or any(ref.resource not in kinds or address(ref) in sources for ref in focus)


def _possible_links(spec: Spec) -> set[Ref]:
    """The sources that another rule may write, judged by names alone."""
    writers = grouped(
        (Ref(rule.resource, namespace, rule.name), rule)
        for rule in spec.rules
        for namespace in ([""] if rule.selection.is_open_ended else rule.selection.names)
    )
    return {
        source
        for source in spec.reads
        for namespace in ("", source.namespace)
        for rule in writers.get(Ref(source.resource, namespace, source.name), ())
        if source not in rule.objects and source.cluster in rule.clusters
        if rule.selection.may_select(source.namespace)
    }


def _measure_depth(start: Rule, destinations: Destinations) -> None:
    trail, depth = {start: None}, destinations.depth
    while trail:
        rule = next(reversed(trail))
        writers = destinations.writers_of_sources(rule)
        writer = next((one for one in writers if one not in depth), None)
        if writer is None:
            depth[rule] = max((depth[one] + 1 for one in writers), default=0)
            del trail[rule]
        elif writer in trail:
            loop = list(trail)[list(trail).index(writer) :]
            fields = ", ".join(member.field for member in loop[:10])
            source = next(ref for ref in writer.reads if destinations.rule_for.get(ref) in loop)
            raise InvalidInput(
                f"{writer.field}.source", f"{source} would be a copy of itself: {fields} form a cycle."
            )
        else:
            trail[writer] = None
