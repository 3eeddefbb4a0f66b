"""Expands rules into destinations, and refuses two rules for one destination and cycles."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..kube.errors import Failure, InvalidInput
from ..kube.resources import Ref
from .namespaces import Namespaces
from .rules import Request, Rule

MAX_DESTINATIONS = 100_000


@dataclass
class Targets:
    rule_for: dict[Ref, Rule] = field(default_factory=dict)
    # How many rules stand before this one in a chain A to B to C.
    depth: dict[Rule, int] = field(default_factory=dict)
    # Rules whose namespaces could not be told in a cluster.
    unexpanded: dict[tuple[Rule, str], Failure] = field(default_factory=dict)
    # Rules whose globs match no namespace in any cluster that could be read, which is how a typo shows.
    unmatched: list[Rule] = field(default_factory=list)


def expand(request: Request, namespaces: Mapping[str, Namespaces]) -> Targets:
    """A cluster that is not in `namespaces` could not be read, and gets no destinations."""
    targets = Targets()
    for rule in request.rules:
        count_before = len(targets.rule_for)
        for cluster in filter(namespaces.__contains__, rule.clusters):
            try:
                selected = namespaces[cluster].select(rule.selection)
            except Failure as failure:
                targets.unexpanded[rule, cluster] = failure
                continue
            for ref in (Ref(rule.resource, namespace, rule.name, cluster) for namespace in filter(request.allows, selected)):
                if ref != rule.source and (earlier := targets.rule_for.setdefault(ref, rule)) is not rule:
                    cause = f"{ref} is also a destination of {earlier.field}. Narrow one of them, with exclude for instance."
                    raise InvalidInput(f"{rule.field}.destination", cause)
            if len(targets.rule_for) > MAX_DESTINATIONS:
                raise InvalidInput("rules", f"select more than the limit of {MAX_DESTINATIONS:,} destinations; split the task.")
        if len(targets.rule_for) == count_before and _matches_nothing(rule, namespaces):
            targets.unmatched.append(rule)
    for rule in request.rules:
        _measure_depth(rule, targets)
    return targets


def _matches_nothing(rule: Rule, namespaces: Mapping[str, Namespaces]) -> bool:
    read = [namespaces[cluster] for cluster in rule.clusters if cluster in namespaces]
    if rule.absent or not (read and rule.selection.namespaces and rule.selection.namespaces.globs):
        return False
    return all(cluster.lacks_all(rule.selection) for cluster in read)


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
