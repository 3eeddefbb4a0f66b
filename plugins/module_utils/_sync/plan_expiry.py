"""Finds the certificates in the copies that expire soon. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._engine.change import Change
from .._kube.resources import Obj, Ref
from .certificates import Certificate, Unusable, read_certificates
from .metadata import is_copy
from .payload import decoded_data
from .snapshot import Snapshot

_SOON_SECONDS = 30 * 24 * 3600
_MAX_WARNINGS = 10
_SUFFIXES = (".crt", ".pem", ".cer", ".cert")


class Expiring(NamedTuple):
    certificate: Certificate
    key: str
    copies: list[Ref]

    def describe(self) -> Obj:
        facts = {"subject": self.certificate.subject, "expires": self.certificate.expiry}
        return {**self.copies[0].describe(), "key": self.key, **facts, "copies": len(self.copies)}


def expiring(snapshot: Snapshot, changes: Iterable[Change]) -> list[Expiring]:
    """Of the copies as they are, or as they would be created. Each distinct value is parsed once."""
    holders: dict[tuple[str, str, bool], list[Ref]] = {}
    for change in sorted(changes, key=lambda change: change.ref):
        copy, rule = change.before or change.after, snapshot.destinations.rule_for.get(change.ref)
        if copy is None or not is_copy(change.ref, copy):
            continue
        named = set()
        if rule:
            named = {rule.bundle and rule.bundle.key, *map(rule.renamed.get, ("tls.crt", "ca.crt"))}
        for key, value in (copy.get("data") or {}).items():
            if key in named or key.lower().endswith(_SUFFIXES):
                holders.setdefault((key, value, "type" in copy), []).append(change.ref)
    found: dict[Certificate, Expiring] = {}
    for (key, value, is_secret), copies in holders.items():
        pem = decoded_data({"binaryData" if is_secret else "data": {key: value}})[key]
        for certificate in _certificates(pem):
            if certificate.not_after < snapshot.now + _SOON_SECONDS:
                known = found.setdefault(certificate, Expiring(certificate, key, [])).copies
                known[:] = sorted({*known, *copies})
    return sorted(found.values(), key=lambda one: one.certificate.not_after)


def warnings(found: Sequence[Expiring], now: float) -> Iterator[str]:
    for certificate, key, copies in found[:_MAX_WARNINGS]:
        more = f" and {len(copies) - 1} more" if copies[1:] else ""
        verb = "expired" if certificate.not_after < now else "expires"
        where = f"{key} of {copies[0]}{more}"
        yield f"The certificate {certificate.subject} {verb} at {certificate.expiry}: {where}."
    if found[_MAX_WARNINGS:]:
        yield f"{len(found) - _MAX_WARNINGS} more certificates expire within 30 days."


def _certificates(pem: bytes) -> list[Certificate]:
    try:
        return read_certificates(pem)
    except Unusable:
        return []
