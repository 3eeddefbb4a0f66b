"""Tells a mutating webhook's rewrite of a spec, or of a ConfigMap's data, from drift."""

from __future__ import annotations

from ...engine.change import Change
from ...engine.content import DATA_FIELDS
from ...kube.resources import Obj, annotations_of
from .. import marks
from ..comparing import alike, pruned
from .converge import annotate


def admitted_spec(spec: Obj, live: Obj | None) -> tuple[Obj, dict[str, str]]:
    """The spec to want, and the annotations that go with it: the stored one, if it is what admission made of `spec`."""
    note = annotations_of(live).get(marks.ADMITTED)
    if live and note and note == _admission(spec, _payload(live)):
        return _payload(live), {marks.ADMITTED: note}
    return spec, {}


def admitted_content(manifest: Obj, live: Obj | None) -> tuple[Obj, dict[str, str]]:
    """The same for a ConfigMap's manifest."""
    data, annotations = admitted_spec(_payload(manifest), live)
    return {**manifest, **data}, annotations


def _payload(obj: Obj) -> Obj:
    return obj["spec"] if "spec" in obj else {field: obj.get(field) for field in DATA_FIELDS}


def note_admission(outcome: Change) -> Change | None:
    """Records that a webhook rewrote what we sent, which would otherwise look like drift for ever."""
    sent, stored = outcome.after, outcome.stored
    if not (outcome.writes and sent and stored) or alike(_payload(sent), _payload(stored)):
        return None
    return annotate(outcome.ref, stored, {marks.ADMITTED: _admission(_payload(sent), _payload(stored))})


def _admission(sent: Obj, stored: Obj) -> str:
    return f"{marks.digest(pruned(sent))}/{marks.digest(pruned(stored))}"
