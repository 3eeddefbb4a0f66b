"""Expands rules into destinations, and refuses two rules for one destination and cycles."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..kube.errors import Failure, InvalidInput
from ..kube.resources import Ref
from .namespaces import Namespaces
from .rules import Request, Rule
from .typos import Unmatched, meant_to_exclude, unmatched_parts

MAX_DESTINATIONS = 100_000


@dataclass
class Targets:
    rule_for: dict[Ref, Rule] = field(default_factory=dict)
    # How many rules stand before this one in a chain A to B to C.
    depth: dict[Rule, int] = field(default_factory=dict)
    # Rules whose namespaces could not be told in a cluster.
    unexpanded: dict[tuple[Rule, str], Failure] = field(default_factory=dict)
    # The parts of a rule that match no namespace in a cluster.
    unmatched: dict[tuple[Rule, str], list[Unmatched]] = field(default_factory=dict)
    # Destinations that a rule reaches only because an exclusion is mistyped, each with the cause. They are left alone.
    withheld: dict[Ref, str] = field(default_factory=dict)


def expand(request: Request, namespaces: Mapping[str, Namespaces]) -> Targets:
    """A cluster that is not in `namespaces` could not be read, and gets no destinations."""
    targets = Targets()
    for rule in request.rules:
        read = {cluster: namespaces[cluster] for cluster in rule.clusters if cluster in namespaces}
        doubtful = {} if request.remove_set else meant_to_exclude(rule, read)
        for cluster, known in read.items():
            try:
                selected = known.select(rule.selection)
            except Failure as failure:
                targets.unexpanded[rule, cluster] = failure
                continue
            refs = [Ref(rule.resource, namespace, rule.name, cluster) for namespace in filter(request.allows, selected)]
            refs = [ref for ref in refs if ref != rule.source]
            if parts := unmatched_parts(request, rule, known, selects_any=bool(refs)):
                targets.unmatched[rule, cluster] = parts
            for ref in refs:
                if cause := doubtful.get((cluster, ref.namespace)):
                    targets.withheld[ref] = cause
                elif (earlier := targets.rule_for.setdefault(ref, rule)) is not rule:
                    cause = f"{ref} is also a destination of {earlier.field}. Narrow one of them, with exclude for instance."
                    raise InvalidInput(f"{rule.field}.destination", cause)
            if len(targets.rule_for) > MAX_DESTINATIONS:
                raise InvalidInput("rules", f"select more than the limit of {MAX_DESTINATIONS:,} destinations; split the task.")
    for rule in request.rules:
        _measure_depth(rule, targets)
    return targets


def _measure_depth(start: Rule, targets: Targets) -> None:
    trail: dict[Rule, None] = {}
    rule: Rule | None = start
    while rule is not None and rule not in targets.depth:
        if rule in trail:
            loop = list(trail)[list(trail).index(rule) :]
            fields = ", ".join(member.field for member in loop[:10])
            raise InvalidInput(f"{rule.field}.source", f"{rule.source} would be a copy of itself: {fields} form a cycle.")
        trail[rule] = None
        rule = targets.rule_for.get(rule.reads) if rule.reads else None
    for depth, member in enumerate(reversed(trail), 0 if rule is None else targets.depth[rule] + 1):
        targets.depth[member] = depth
