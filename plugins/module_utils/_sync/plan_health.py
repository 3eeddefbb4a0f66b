"""Warns of certificates that expire soon, and of unusable values that no check has refused. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from .._engine.change import CREATED, DATA_FIELDS, Change, changed_keys
from .._engine.names import at_most, first_few, grouped
from .._engine.parallel import attempt
from .._kube.errors import Failure
from .._kube.resources import Obj, Ref
from .certificates import Certificate, Unusable, read_certificates
from .metadata import is_copy
from .payload import Payload, decoded_data
from .plan import CopyPlan
from .snapshot import Snapshot
from .validate import checked_keys, unusable

_SOON_SECONDS = 30 * 24 * 3600
_MAX_WARNINGS = 10
_SUFFIXES = (".crt", ".pem", ".cer", ".cert")


class Expiring(NamedTuple):
    certificate: Certificate
    key: str
    copies: set[Ref]

    def describe(self) -> Obj:
        facts = {"subject": self.certificate.subject, "expires": self.certificate.expiry}
        return {**min(self.copies).describe(), "key": self.key, **facts, "copies": len(self.copies)}

    def warning(self, now: float) -> str:
        verb = "expired" if self.certificate.not_after < now else "expires"
        where = f"{self.key} of {first_few(sorted(self.copies), shown=1)}"
        return f"The certificate {self.certificate.subject} {verb} at {self.certificate.expiry}: {where}."


def expiring(snapshot: Snapshot, changes: Iterable[Change]) -> list[Expiring]:
    """Looks at the copies as they are, or as they would be created. Each distinct value is parsed once."""
    found: dict[Certificate, Expiring] = {}
    for (key, value, is_secret), copies in grouped(_certificate_values(snapshot, changes)).items():
        pem = decoded_data({"binaryData" if is_secret else "data": {key: value}})[key]
        with suppress(Unusable):
            for certificate in read_certificates(pem):
                if certificate.not_after < snapshot.now + _SOON_SECONDS:
                    found.setdefault(certificate, Expiring(certificate, key, set())).copies.update(copies)
    return sorted(found.values(), key=lambda one: one.certificate.not_after)


def expiry_warnings(found: Iterable[Expiring], now: float) -> list[str]:
    lines = [one.warning(now) for one in found]
    return at_most(lines, _MAX_WARNINGS, "{} more certificates expire within 30 days.")


def _certificate_values(
    snapshot: Snapshot, changes: Iterable[Change]
) -> Iterator[tuple[tuple[str, str, bool], Ref]]:
    """Each key that may hold certificates, its value and whether that is base64, together with the copy."""
    for change in sorted(changes, key=lambda change: change.ref):
        copy, rule = change.before or change.after, snapshot.destinations.rule_for.get(change.ref)
        if copy is None or not is_copy(change.ref, copy):
            continue
        named = (
            {rule.bundle and rule.bundle.key, *map(rule.renamed.get, ("tls.crt", "ca.crt"))} if rule else ()
        )
        for key, value in (copy.get("data") or {}).items():
            if key in named or key.lower().endswith(_SUFFIXES):
                yield (key, value, "type" in copy), change.ref


def unusable_written(snapshot: Snapshot, outcomes: Iterable[Change]) -> list[str]:
    """Only a value that has been written is parsed, so a settled run does not load `cryptography`."""
    rule_for, bodies = snapshot.destinations.rule_for, {}
    checked = {rule: checked_keys(rule.renamed) for rule in snapshot.destinations.rules}
    for one in outcomes:
        if not (one.writes and one.after and one.ref in rule_for):
            continue
        written = changed_keys(None, one.after) if one.action == CREATED else one.changed_keys
        if checked[rule_for[one.ref]].intersection(written):
            bodies[one.ref] = one.after
    return _unusable_warnings(snapshot, bodies)


def unusable_wanted(snapshot: Snapshot, plan: CopyPlan, changes: Iterable[Change]) -> list[str]:
    """Where there are no rules to say what is wanted, the copies are judged as they are."""
    rule_for, bodies = snapshot.destinations.rule_for, {}
    for change in changes:
        planner = plan.planners.get(rule_for[change.ref]) if change.ref in rule_for else None
        if planner and isinstance(planner.payload, Payload):
            bodies[change.ref] = planner.payload.body
        elif change.before and not plan.planners:
            bodies[change.ref] = change.before
    return _unusable_warnings(snapshot, bodies)


def _unusable_warnings(snapshot: Snapshot, bodies: dict[Ref, Obj]) -> list[str]:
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
