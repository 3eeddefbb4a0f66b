"""Tells a mutating webhook's change to a Secret or ConfigMap from drift. Pure.

An object that came back changed gets an annotation with digests of what was sent. While we still want to send
that, a difference is the webhook's, unless someone has edited the field since. `managedFields` shows such an
edit: the API server records a field's manager before admission runs, so a webhook never becomes one. A digest
of the stored value would not do, because some webhooks change the value on every write, including the write
that would store the digest.
"""

from __future__ import annotations

import hmac
import json
from dataclasses import replace
from functools import cached_property
from typing import Callable

from .._kube.resources import ADMITTED, Obj, annotations_of
from .._kube.retry import USER_AGENT
from .change import CREATED, DATA_FIELDS, UPDATED, Change, changed_keys

# One write records a webhook's change. Two more may follow, as its answers show how the webhook behaves.
MAX_RECORDING_WRITES = 3
_METADATA = ("labels", "annotations")
_BODY = (*DATA_FIELDS, "type")
# The webhook runs on updates and may not be idempotent, so every update sends our data, not the stored data.
_RESEND = "resend"
_ANNOTATION_PATH = ("metadata", "annotations", ADMITTED)
# Once managedFields is cleared, the server records no managers until a write supplies an entry.
_FIRST_ENTRY = {
    "manager": USER_AGENT,
    "operation": "Update",
    "apiVersion": "v1",
    "fieldsType": "FieldsV1",
    "fieldsV1": {"f:metadata": {"f:annotations": {f"f:{ADMITTED}": {}}}},
}


class Admission:
    """For the objects that should hold one `body`: data, binaryData and type. `metadata` has the labels and
    annotations that the user asked for. `digest_key` keeps readers from testing a guess against a digest.
    """

    def __init__(self, body: Obj, metadata: Obj | None = None, digest_key: str = "") -> None:
        self._body = body
        self._metadata = {part: (metadata or {}).get(part) or {} for part in _METADATA}
        self._key = digest_key.encode()

    def expected(self, wanted: Obj, found: Obj | None) -> Obj:
        """`wanted`, with the changes that admission is known to have made to it in `found`."""
        if found is None or ADMITTED not in annotations_of(found):
            return wanted
        recorded, managers = annotations_of(found)[ADMITTED].split(","), _Managers(found)
        if not managers.set_by_us(_ANNOTATION_PATH):
            return wanted
        expected = {**wanted, "metadata": dict(wanted["metadata"])}
        if self._body_digest in recorded and all(
            managers.unedited(path, wanted) for path in _body_differences(wanted, found)
        ):
            expected = _with_body_of(found, expected)
        if self._metadata_digest in recorded:
            for path in self._metadata_differences(wanted, found):
                if managers.unedited(path, wanted):
                    _, part, key = path
                    entries = {**expected["metadata"][part], key: _at(found, path)}
                    expected["metadata"][part] = {
                        name: value for name, value in entries.items() if value is not None
                    }
        return expected

    def to_send(self, wanted: Obj, found: Obj, *, data_changes: bool, recreate: bool = False) -> Obj:
        """The object to update `found` to. An update of metadata alone keeps the webhook's data."""
        if ADMITTED not in annotations_of(found):
            return wanted
        resend = not recreate and (data_changes or must_resend(found))
        return self._annotated(wanted if resend or recreate else _with_body_of(found, wanted), resend=resend)

    def record(self, outcome: Change, want: Callable[[Obj], Obj]) -> Change | None:
        """After a write that a webhook changed, the write that keeps later runs from taking that for drift.

        `want` gives the wanted object for the stored one. Call this again with the outcome, up to
        `MAX_RECORDING_WRITES` times. Each write must have `whole_answer`.
        """
        sent, stored = outcome.after, outcome.current
        if not (outcome.writes and sent and stored and self._differ(sent, stored)):
            return None
        wanted = want(stored)
        is_new = outcome.action == CREATED or outcome.recreate
        if not self._differ(self.expected(wanted, stored) if is_new or must_resend(sent) else wanted, stored):
            return None
        recreate = is_new and bool(stored.get("immutable") and changed_keys(stored, wanted))
        # The webhook may run on creation only. Sending our values again would then undo its work.
        after = self._annotated(stored if is_new and not recreate else wanted, resend=not is_new)
        change = Change(UPDATED, outcome.ref, stored, after, recreate=recreate, secret=outcome.secret)
        return replace(change, whole_answer=True, bookkeeping=True)

    def _differ(self, sent: Obj, stored: Obj) -> bool:
        """Labels and annotations that a webhook adds do not count."""
        return bool(_body_differences(sent, stored) or self._metadata_differences(sent, stored))

    def _annotated(self, obj: Obj, *, resend: bool) -> Obj:
        digests = ",".join([self._body_digest, self._metadata_digest, *([_RESEND] if resend else [])])
        metadata = {**obj["metadata"], "annotations": {**annotations_of(obj), ADMITTED: digests}}
        if ADMITTED in annotations_of(obj):
            # The entry for a server-side apply of stringData never goes, and would always count as an edit.
            entries = [
                entry
                for entry in metadata.get("managedFields") or []
                if "f:stringData" not in entry.get("fieldsV1", {})
            ]
            metadata["managedFields"] = (
                entries if _Managers(obj).set_by_us(_ANNOTATION_PATH) else [_FIRST_ENTRY]
            )
        return {**obj, "metadata": metadata}

    @cached_property
    def _body_digest(self) -> str:
        return self._digest(self._body)

    @cached_property
    def _metadata_digest(self) -> str:
        return self._digest(list(self._metadata.values()))

    def _digest(self, value: object) -> str:
        return hmac.digest(self._key, json.dumps(value, sort_keys=True).encode(), "sha256").hex()[:32]

    def _metadata_differences(self, one: Obj, other: Obj) -> list[tuple[str, ...]]:
        paths = [("metadata", part, key) for part in _METADATA for key in self._metadata[part]]
        return [path for path in paths if _at(one, path) != _at(other, path)]


def must_resend(obj: Obj | None) -> bool:
    return _RESEND in annotations_of(obj).get(ADMITTED, "").split(",")


def _with_body_of(origin: Obj, obj: Obj) -> Obj:
    """`obj` with the data and type of `origin`."""
    return {
        **{key: obj[key] for key in obj if key not in _BODY},
        **{key: origin[key] for key in _BODY if key in origin},
    }


class _Managers:
    """Who last set each field of an object."""

    def __init__(self, obj: Obj) -> None:
        self._entries: list[Obj] = obj["metadata"].get("managedFields") or []

    def set_by_us(self, path: tuple[str, ...]) -> bool:
        return USER_AGENT in self._of(path)

    def unedited(self, path: tuple[str, ...], sent: Obj) -> bool:
        """Whether we still manage the field if we sent it, and nobody else manages it if we did not."""
        if path[0] == "data" and self._of(("stringData", *path[1:])):
            return False
        return self.set_by_us(path) if _at(sent, path) is not None else self._of(path) <= {USER_AGENT}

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
