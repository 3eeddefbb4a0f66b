"""The Secrets in which a rollout keeps its state, each beside the copy that it is about. Pure.

A `begun` record is written before its copy changes. It names the workloads to wait for and, where a rollback
may need it, holds the copy's previous value. A `failed` record holds a value that failed its wave. The value
itself is stored, because a digest would let a reader test guesses, and a source given inline has no version.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from .._engine.change import CREATED, DELETED, UNCHANGED, UPDATED, Change, decide
from .._engine.names import grouped
from .._engine.ownership import conflict, owning_module
from .._kube.resources import SECRET, Obj, Ref, annotations_of, labels_of
from . import metadata
from .payload import decoded_data
from .sources import body_of

BEGUN, FAILED_VALUE = "begun", "failed"


@dataclass(frozen=True, eq=False)
class Record:
    state: str
    copy: Ref
    obj: Obj = field(repr=False)  # The Secret.
    notes: Obj

    @property
    def awaited(self) -> list[str]:
        """Kind/name of each consumer that was ready before the change."""
        return list(self.notes.get("awaited", ()))

    @property
    def body(self) -> Obj | None:
        """The stored value, as the copy's kind holds it. None if there is none."""
        if "binary" not in self.notes:
            return None
        values = {key: base64.b64decode(value or "") for key, value in (self.obj.get("data") or {}).items()}
        binary = {key: values.pop(key) for key in self.notes["binary"] if key in values}
        body = body_of(self.copy.resource, values)
        if binary:
            body["binaryData"] = body_of(SECRET, binary)["data"]
        return {**body, "type": self.notes["type"]} if "type" in self.notes else body


def _record_ref(copy: Ref, state: str) -> Ref:
    digest = hashlib.sha256(f"{copy.resource.kind}/{copy.name}".encode()).hexdigest()[:8]
    return Ref(SECRET, copy.namespace, f"{copy.name[:200].rstrip('.-')}-{state}-{digest}", copy.cluster)


def read_record(ref: Ref, obj: Obj | None) -> Record | None:
    """None for anything else, such as a clone that another tool made of a record."""
    if obj is None or owning_module(obj) != metadata.MODULE:
        return None
    try:
        notes = json.loads(annotations_of(obj)[metadata.RECORD_NOTES])
        kind, namespace, name = notes["copy"].split("/")
        copy = Ref(metadata.KINDS[kind], namespace, name, ref.cluster)
        state = labels_of(obj)[metadata.RECORD_LABEL]
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError):
        return None
    return Record(state, copy, obj, notes) if _record_ref(copy, state) == ref else None


def by_failure(records: Iterable[Record]) -> Iterable[list[Record]]:
    """A failed wave leaves one record for each rule. They share the note `failure`."""
    return grouped((str(record.notes.get("failure")), record) for record in records).values()


def store(
    copy: Ref,
    state: str,
    sync_set: str,
    notes: Obj,
    value: Obj | None,
    known: Record | None,
    *,
    stage: int = 0,
) -> Change:
    """Creates the record, or replaces the `known` one. One that another run has just written stays."""
    ref = _record_ref(copy, state)
    notes = {**notes, "copy": f"{copy.resource.kind}/{copy.namespace}/{copy.name}"}
    if value is not None:
        notes["binary"] = sorted(value.get("binaryData") or ())
        notes.update({"type": value["type"]} if "type" in value else {})
    wanted = {
        "metadata": {
            "name": ref.name,
            "namespace": ref.namespace,
            "labels": {**metadata.copy_labels(sync_set), metadata.RECORD_LABEL: state},
            "annotations": {metadata.RECORD_NOTES: json.dumps(notes, sort_keys=True)},
        },
        "type": "Opaque",
        **body_of(SECRET, decoded_data(value or {})),
    }

    def after_conflict(found: Obj | None) -> Change:
        if found is None:
            return Change(CREATED, ref, after=wanted, bookkeeping=True)
        if read_record(ref, found):
            return Change(UNCHANGED, ref, found, bookkeeping=True)
        return conflict(ref, found, "fail", "The rollout needs this name for its record; remove the Secret.")

    if known and (known.notes, known.obj.get("data")) == (notes, wanted.get("data")):
        return Change(UNCHANGED, ref, known.obj, bookkeeping=True)
    change = Change(UPDATED, ref, known.obj, wanted, bookkeeping=True) if known else after_conflict(None)
    return replace(change, replan=after_conflict, stage=stage)


def discard(record: Record) -> Change:
    """A record that has been rewritten since we read it belongs to another run, and stays."""
    ref = _record_ref(record.copy, record.state)

    def plan(found: Obj | None) -> Change:
        current = read_record(ref, found)
        same = current and (current.notes, current.obj.get("data")) == (record.notes, record.obj.get("data"))
        return Change(DELETED if same else UNCHANGED, ref, found, bookkeeping=True)

    return decide(plan, record.obj)
