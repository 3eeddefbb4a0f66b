"""Remember what a mutating webhook made of our data, so that the next run does not take it for drift. Pure."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping

from ..engine.change import UNCHANGED, UPDATED, Change
from ..engine.content import DATA_FIELDS, changed_keys
from ..engine.ownership import PREFIX
from ..kube.resources import Obj, Ref, annotations_of

# A digest of the data that we sent, one of the data that was stored, and any keys that the second leaves out.
ADMITTED_ANNOTATION = PREFIX + "admitted"


def is_as_admitted(observed: Obj, data: Mapping[str, str]) -> bool:
    note = annotations_of(observed).get(ADMITTED_ANNOTATION)
    return note is not None and note == _note(data, observed, note.split()[2:])


def without_note(metadata: Obj) -> Obj:
    if ADMITTED_ANNOTATION not in (metadata.get("annotations") or {}):
        return metadata
    return {**metadata, "annotations": {key: text for key, text in metadata["annotations"].items() if key != ADMITTED_ANNOTATION}}


def plan_note(ref: Ref, data: Mapping[str, str], stored: Obj, observed: Obj | None) -> Change:
    """Annotate the ConfigMap and leave its data, unless someone has changed that since it was `stored`."""
    if observed is None or changed_keys(stored, observed) or is_as_admitted(observed, data):
        return Change(UNCHANGED, ref, observed, bookkeeping=True)
    return Change(UPDATED, ref, observed, _noted(observed, _note(data, stored, ())), bookkeeping=True, whole_answer=True)


def plan_note_of_volatile_keys(ref: Ref, data: Mapping[str, str], first: Obj, second: Obj) -> Change:
    """For a webhook that changes some keys on every write, as one that adds the time does. No digest can foretell those."""
    after = {**{key: value for key, value in second.items() if key not in DATA_FIELDS}, "data": data}
    return Change(UPDATED, ref, second, _noted(after, _note(data, first, changed_keys(first, second))), bookkeeping=True)


def _noted(configmap: Obj, note: str) -> Obj:
    annotations = {**annotations_of(configmap), ADMITTED_ANNOTATION: note}
    return {**configmap, "metadata": {**configmap["metadata"], "annotations": annotations}}


def _note(data: Mapping[str, str], stored: Obj, volatile: Collection[str]) -> str:
    parts = [stored.get(field) or {} for field in DATA_FIELDS]
    steady = [{key: None if key in volatile else value for key, value in part.items()} for part in parts]
    return " ".join([_digest(data), _digest(steady), *volatile])


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
