"""Describes a server's error or warning about a write of secret data, without the server's free text.

An admission webhook or policy sees the data and can quote any part of it in any encoding, so masking is not
safe. We keep only what the API server itself writes in a fixed form: the status, the fields, and who refused.
"""

from __future__ import annotations

import re

from .resources import Obj

_WITHHELD = "Its text is withheld, because it could quote secret data."
_NAME = r"[-\w.:]{1,253}"
# What the API server puts before the cause.
_PREFIX = r'(?:Internal error occurred: |\w+ "[-\w.]*" is forbidden: )?'
_WEBHOOK_DENIAL = re.compile(rf'{_PREFIX}(admission webhook "{_NAME}") denied the request')
_POLICY = re.compile(rf"(?:{_PREFIX}|Validation failed for )(\w+AdmissionPolicy '{_NAME}')")
_WEBHOOK_FAILURE = re.compile(rf'{_PREFIX}(failed calling webhook "{_NAME}")')
_NETWORK_FAULTS = (
    "connection refused",
    "context deadline exceeded",
    "no endpoints available",
    "no such host",
    "x509",
)
_QUOTA_USE = r"[-\w./]+=\d+\w?(?:,[-\w./]+=\d+\w?)*"
_FIXED_SENTENCE = re.compile(
    rf"{_PREFIX}("
    rf"exceeded quota: {_NAME}, requested: {_QUOTA_USE}, used: {_QUOTA_USE}, limited: {_QUOTA_USE}"
    r"|Request entity too large: limit is \d+"
    r"|etcdserver: (?:request timed out|request is too large|leader changed|no leader"
    r"|mvcc: database space exceeded)"
    r"|tls: (?:private key does not match public key"
    r"|failed to find any PEM data in (?:certificate|key) input)"
    r")"
)
_FIELD = re.compile(r"(?:data|binaryData|type|immutable|metadata(?:\.\w+)*)(?:\[[-\w./]{1,317}\])?")
_FIELD_FAULTS = {
    "FieldValueRequired": "is required",
    "FieldValueInvalid": "is not valid",
    "FieldValueForbidden": "may not be changed or set",
    "FieldValueTooLong": "is too long",
}


def webhook_denied(message: str) -> bool:
    return bool(_WEBHOOK_DENIAL.match(message))


def safe_error(status: int, message: str, causes: list[Obj]) -> str:
    if refuser := _WEBHOOK_DENIAL.match(message) or _POLICY.match(message):
        return f"{refuser[1]} denied the request ({status}). {_WITHHELD}"
    if failure := _WEBHOOK_FAILURE.match(message):
        return (
            ": ".join([failure[1], *(fault for fault in _NETWORK_FAULTS if fault in message)])
            + f". {_WITHHELD}"
        )
    if sentence := _FIXED_SENTENCE.match(message):
        return sentence[1]
    faults = {
        f"{cause['field']} {_FIELD_FAULTS.get(cause.get('reason', ''), 'is refused')}": None
        for cause in causes
        if _FIELD.fullmatch(str(cause.get("field")))
    }
    return f"The server refused the write ({status}){': ' if faults else ''}{', '.join(faults)}. {_WITHHELD}"


def safe_warning(text: str) -> str:
    if sentence := _FIXED_SENTENCE.fullmatch(text):
        return sentence[1]
    policy = _POLICY.match(text)
    return (
        f"{policy[1] if policy else 'An admission webhook or the server'} warned about a write. {_WITHHELD}"
    )
