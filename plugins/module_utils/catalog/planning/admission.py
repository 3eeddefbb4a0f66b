"""Tells a mutating webhook's rewrite of a spec from drift."""

from __future__ import annotations

from ...engine.change import Change
from ...kube.resources import Obj, annotations_of
from .. import marks
from ..comparing import alike, pruned
from .converge import annotate


def admitted_spec(spec: Obj, live: Obj | None) -> tuple[Obj, dict[str, str]]:
    """The spec to want, and the annotations that go with it: the stored one, if it is what admission made of `spec`."""
    note = annotations_of(live).get(marks.ADMITTED)
    if live and note and note == _admission(spec, live["spec"]):
        return live["spec"], {marks.ADMITTED: note}
    return spec, {}


def note_admission(outcome: Change) -> Change | None:
    """Records that a webhook rewrote the spec we sent, which would otherwise look like drift for ever."""
    sent, stored = (outcome.after or {}).get("spec"), outcome.stored
    if not (outcome.writes and sent and stored) or alike(sent, stored["spec"]):
        return None
    return annotate(outcome.ref, stored, {marks.ADMITTED: _admission(sent, stored["spec"])})


def _admission(sent: Obj, stored: Obj) -> str:
    return f"{marks.digest(pruned(sent))}/{marks.digest(pruned(stored))}"
