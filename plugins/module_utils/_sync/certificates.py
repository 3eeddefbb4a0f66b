"""PEM certificates and keys. `cryptography` is slow to import, so it is loaded only to parse one.

Errors never quote the text, because a private key may stand where a certificate should.
"""

from __future__ import annotations

import base64
import hashlib
import re
import ssl
import warnings
from collections.abc import Iterable
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any, NamedTuple

from .._engine.times import format_time
from .._kube.errors import library_missing

# YAML's `>` folds a comment and the blocks after it into one line. That line is no comment, and is refused.
_COMMENT = re.compile(rb"(?<![^\r\n])[ \t]*#(?![^\r\n]*[^#\s] +-----END )[^\r\n]*")
_FOLDED_COMMENT = re.compile(rb"(?<![^\r\n])[ \t]*#")
_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]{1,40})-----([^-]*)-----END \1-----")
# What is left of a block that was cut short: a marker, the start of one at the very end, or a line of base64.
_REMNANT = re.compile(rb"-----(BEGIN|END)|-----(B|BE|BEG|BEGI)\s*\Z|^[A-Za-z0-9+/]{64}\r?$", re.MULTILINE)
_SHARED_LINE = re.compile(rb"[^\n]-----(BEGIN|END) |-----(BEGIN|END) [A-Z0-9 ]{1,40}-----[ \t\r]*\S")
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY")
# A certificate that was issued a moment ago may start in the future by our clock.
_CLOCK_SKEW_SECONDS = 600


class Unusable(Exception):
    """Its text continues a sentence that starts with the key's name."""


class Certificate(NamedTuple):
    der: bytes
    not_before: float
    not_after: float

    @property
    def expiry(self) -> str:
        return format_time(datetime.fromtimestamp(self.not_after, timezone.utc))

    @property
    def subject(self) -> str:
        try:
            return str(_load(self.der).subject.rfc4514_string())[:200]
        except ValueError:
            return "an unreadable subject"


def read_certificates(pem: bytes, *, only_certificates: bool = False) -> list[Certificate]:
    """At least one. Text between the blocks is a comment, as in the output of openssl."""
    if only_certificates and _PRIVATE_KEY.search(pem):
        raise Unusable("holds a private key")
    text = _COMMENT.sub(b"", pem)
    if _FOLDED_COMMENT.search(text):
        raise Unusable("has a PEM block on the line of a comment, so it may have lost its line breaks")
    if _REMNANT.search(_BLOCK.sub(b"\n", text)):
        raise Unusable("has a PEM block that is cut short or damaged")
    certificates = []
    for label, body in _BLOCK.findall(text):
        if label == b"CERTIFICATE":
            certificates.append(_certificate(b"".join(body.split())))
        elif only_certificates:
            raise Unusable(f"holds a block of the kind {label.decode()}, which is not a plain certificate")
    if not certificates:
        raise Unusable("holds no PEM certificate")
    return certificates


def is_laid_out(pem: bytes) -> bool:
    """Whether each marker has a line to itself. We read PEM without that, but Go and OpenSSL do not."""
    return not _SHARED_LINE.search(_COMMENT.sub(b"", pem))


def has_content(pem: bytes) -> bool:
    return bool(_COMMENT.sub(b"", pem).strip())


def join(certificates: Iterable[Certificate]) -> str:
    """Each once, in the order of their SHA-256 fingerprints."""
    distinct = {hashlib.sha256(one.der).digest(): one.der for one in certificates}
    return "".join(ssl.DER_cert_to_PEM_cert(distinct[fingerprint]) for fingerprint in sorted(distinct))


def check_chain(pem: bytes, now: float) -> Certificate:
    """The first certificate, if it is in date. Clients can bypass an expired one later in the chain."""
    leaf = read_certificates(pem)[0]
    if leaf.not_after < now:
        raise Unusable(f"expired at {leaf.expiry}")
    if leaf.not_before > now + _CLOCK_SKEW_SECONDS:
        raise Unusable("is not valid yet")
    return leaf


def check_key(pem: bytes, certificate: Certificate) -> None:
    if (matches := _key_matches(pem, certificate.der)) is None:
        raise Unusable("is not an unencrypted PEM private key")
    if not matches:
        raise Unusable("does not match the certificate")


@lru_cache(maxsize=256)
def _key_matches(pem: bytes, der: bytes) -> bool | None:
    """None if it is no key. Cached, because loading an RSA key takes tens of milliseconds."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization

    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    try:
        public = serialization.load_pem_private_key(pem, None).public_key()
        return bool(public.public_bytes(*form) == _load(der).public_key().public_bytes(*form))
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None


@lru_cache(maxsize=4096)
def _certificate(encoded: bytes) -> Certificate:
    try:
        der = base64.b64decode(encoded, validate=True)
        parsed = _load(der)
        return Certificate(der, _time(parsed, "not_valid_before"), _time(parsed, "not_valid_after"))
    except ValueError:
        raise Unusable("has a certificate that cannot be parsed") from None


def _load(der: bytes) -> Any:
    try:
        from cryptography import x509
    except ImportError:
        raise library_missing("Reading certificates", "cryptography") from None
    # Several public root CAs have the serial number 0.
    warnings.filterwarnings("ignore", "Parsed a .*serial number")
    try:
        return x509.load_der_x509_certificate(der)
    except x509.InvalidVersion:
        raise ValueError from None


def _time(parsed: Any, name: str) -> float:
    # cryptography 42 added the attributes that have a time zone, and deprecated the others.
    moment: datetime = getattr(parsed, f"{name}_utc", None) or getattr(parsed, name)
    return moment.replace(tzinfo=timezone.utc).timestamp()
