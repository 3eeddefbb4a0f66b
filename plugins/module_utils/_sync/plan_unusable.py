"""Warns of certificates and pull secrets that are unusable, but that no check refuses. Pure."""

from __future__ import annotations

from collections.abc import Iterable

from .._engine.change import CREATED, DATA_FIELDS, Change
from .._engine.names import at_most, first_few
from .._engine.parallel import attempt
from .._kube.errors import Failure
from .._kube.resources import Obj, Ref
from .payload import Payload, decoded_data
from .plan import CopyPlan
from .snapshot import Snapshot
from .validate import checked_keys, unusable

_MAX_WARNINGS = 10


def of_written(snapshot: Snapshot, outcomes: Iterable[Change]) -> list[str]:
    """Only a value that has been written is parsed, so a settled run does not load `cryptography`."""
    rule_for, bodies = snapshot.destinations.rule_for, {}
    for one in outcomes:
        if not (one.writes and one.after and one.ref in rule_for):
            continue
        if one.action == CREATED or checked_keys(rule_for[one.ref].renamed).intersection(one.changed_keys):
            bodies[one.ref] = one.after
    return _warnings(snapshot, bodies)


def of_wanted(snapshot: Snapshot, plan: CopyPlan, changes: Iterable[Change]) -> list[str]:
    """Where there are no rules to say what is wanted, the copies are judged as they are."""
    rule_for, bodies = snapshot.destinations.rule_for, {}
    for change in changes:
        planner = plan.planners.get(rule_for[change.ref]) if change.ref in rule_for else None
        if planner and isinstance(planner.payload, Payload):
            bodies[change.ref] = planner.payload.body
        elif change.before and not plan.planners:
            bodies[change.ref] = change.before
    return _warnings(snapshot, bodies)


def _warnings(snapshot: Snapshot, bodies: dict[Ref, Obj]) -> list[str]:
    copies: dict[str, list[Ref]] = {}
    unchecked = []
    for ref in sorted(bodies):
        rule, body = snapshot.destinations.rule_for.get(ref), bodies[ref]
        renamed = rule.renamed if rule else {}
        keys = checked_keys(renamed)
        # The other keys may be large, so they are not decoded.
        parts = {
            part: {key: body[part][key] for key in keys if key in body[part]}
            for part in DATA_FIELDS
            if body.get(part)
        }
        fault = attempt(unusable, decoded_data({**body, **parts}), renamed, snapshot.now)
        if isinstance(fault, Failure):
            unchecked = [f"Certificates were not checked for being usable. {fault.message}"]
        elif fault:
            copies.setdefault(fault, []).append(ref)
    lines = [
        f"The value for {first_few(refs, shown=1)} is not usable: {fault}." for fault, refs in copies.items()
    ]
    return at_most(lines, _MAX_WARNINGS, "{} more values are not usable.") + unchecked
