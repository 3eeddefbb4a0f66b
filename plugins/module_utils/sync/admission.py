"""Tells what a mutating webhook did to a copy from drift.

A copy that came back changed gets an annotation with digests of what was sent. While the rule still sends that, a difference
is the webhook's unless someone has edited the field since. `managedFields` shows such an edit: the API server records a field's
manager before admission runs, so a webhook never becomes one. A digest of the stored value could not do this job, because some
webhooks change the value again on every write, including the one that would store the digest.
"""

from __future__ import annotations

import hashlib
import hmac
import json
from functools import cached_property

from ..engine.content import DATA_FIELDS, changed_keys
from ..kube.resources import ADMITTED, Obj, annotations_of
from ..kube.retry import USER_AGENT
from .payload import Payload

_METADATA = ("labels", "annotations")
_BODY = (*DATA_FIELDS, "type")
# The webhook runs on updates, and may not be idempotent. So every update sends the source's data, never the stored data.
_RESEND = "resend"
_MARK_PATH = ("metadata", "annotations", ADMITTED)
# The server stops recording managers for an object whose managedFields were cleared, until a write supplies an entry.
_FIRST_ENTRY = {
    "manager": USER_AGENT,
    "operation": "Update",
    "apiVersion": "v1",
    "fieldsType": "FieldsV1",
    "fieldsV1": {"f:metadata": {"f:annotations": {f"f:{ADMITTED}": {}}}},
}


class Admission:
    """For the copies of one payload."""

    def __init__(self, payload: Payload, source: Obj) -> None:
        self._payload = payload
        # Only those who may read the source know its uid, so nobody else can test a guess against a digest.
        self._key: bytes = source["metadata"].get("uid", "").encode()

    def expected(self, wanted: Obj, found: Obj | None) -> Obj:
        """`wanted`, with the changes that admission is known to have made to it in `found`."""
        if found is None or ADMITTED not in annotations_of(found):
            return wanted
        recorded, managers = annotations_of(found)[ADMITTED].split(","), _Managers(found)
        if not managers.is_ours(_MARK_PATH):
            return wanted
        expected = {**wanted, "metadata": dict(wanted["metadata"])}
        if self._body_digest in recorded and all(managers.unedited(path, wanted) for path in _body_differences(wanted, found)):
            expected = with_body_of(found, expected)
        if self._metadata_digest in recorded:
            for path in self._metadata_differences(wanted, found):
                if managers.unedited(path, wanted):
                    _, part, key = path
                    entries = {**expected["metadata"][part], key: _at(found, path)}
                    expected["metadata"][part] = {name: value for name, value in entries.items() if value is not None}
        return expected

    def changed(self, sent: Obj, stored: Obj) -> bool:
        """Whether admission changed something that the rule decides. Added labels and annotations are not that."""
        return bool(_body_differences(sent, stored) or self._metadata_differences(sent, stored))

    def annotated(self, copy: Obj, *, resend: bool) -> Obj:
        mark = ",".join([self._body_digest, self._metadata_digest, *([_RESEND] if resend else [])])
        metadata = {**copy["metadata"], "annotations": {**annotations_of(copy), ADMITTED: mark}}
        if ADMITTED in annotations_of(copy):
            # A server-side apply of stringData stays on record whatever is written later, and would count as an edit for ever.
            entries = [entry for entry in metadata.get("managedFields") or [] if "f:stringData" not in entry.get("fieldsV1", {})]
            metadata["managedFields"] = entries if _Managers(copy).is_ours(_MARK_PATH) else [_FIRST_ENTRY]
        return {**copy, "metadata": metadata}

    @cached_property
    def _body_digest(self) -> str:
        return self._digest(self._payload.body)

    @cached_property
    def _metadata_digest(self) -> str:
        return self._digest([self._payload.labels, self._payload.annotations])

    def _digest(self, value: object) -> str:
        return hmac.new(self._key, json.dumps(value, sort_keys=True).encode(), hashlib.sha256).hexdigest()[:32]

    def _metadata_differences(self, one: Obj, other: Obj) -> list[tuple[str, ...]]:
        paths = [("metadata", part, key) for part in _METADATA for key in getattr(self._payload, part)]
        return [path for path in paths if _at(one, path) != _at(other, path)]


def must_resend(copy: Obj | None) -> bool:
    return _RESEND in annotations_of(copy).get(ADMITTED, "").split(",")


def with_body_of(origin: Obj, copy: Obj) -> Obj:
    """`copy` with the data and type of `origin`."""
    return {**{key: copy[key] for key in copy if key not in _BODY}, **{key: origin[key] for key in _BODY if key in origin}}


class _Managers:
    """Who last set each field of an object."""

    def __init__(self, obj: Obj) -> None:
        self._entries: list[Obj] = obj["metadata"].get("managedFields") or []

    def is_ours(self, path: tuple[str, ...]) -> bool:
        return USER_AGENT in self._of(path)

    def unedited(self, path: tuple[str, ...], sent: Obj) -> bool:
        """A field that we sent is still ours, and one that we did not send is nobody else's."""
        if path[0] == "data" and self._of(("stringData", *path[1:])):
            return False
        return self.is_ours(path) if _at(sent, path) is not None else self._of(path) <= {USER_AGENT}

    def _of(self, path: tuple[str, ...]) -> set[str]:
        field = ("fieldsV1", *(f"f:{name}" for name in path))
        return {entry.get("manager", "") for entry in self._entries if _at(entry, field) is not None}


def _body_differences(one: Obj, other: Obj) -> list[tuple[str, ...]]:
    paths: list[tuple[str, ...]] = [(name, key) for key in changed_keys(one, other) for name in DATA_FIELDS]
    return [path for path in (*paths, ("type",)) if _at(one, path) != _at(other, path)]


def _at(obj: Obj, path: tuple[str, ...]) -> object:
    for name in path[:-1]:
        obj = obj.get(name) or {}
    return obj.get(path[-1])
