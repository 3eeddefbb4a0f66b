"""Keeps a run that was overtaken from putting older content back.

Manifests carry no version, so the run that writes a catalog's CatalogSource or ConfigMap first wins, and the other stops.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Callable

from ..engine.change import CREATED, FAILED, Change
from ..engine.entry import Run
from ..engine.parallel import attempt, parallel
from ..kube.errors import Failure
from ..kube.resources import CONFIG_MAP, DEPLOYMENT, Obj, Ref, annotations_of
from . import marks
from .applying import apply_plans
from .image_template import as_olm_writes
from .job import Job
from .model import IMAGE_TEMPLATE
from .planning.sources import content_digest


def apply_sources(run: Run, plans: Mapping[Job, Sequence[Change]]) -> None:
    """A write's resourceVersion shows that its object is as we read it, so only a second attempt needs a check."""
    apply_plans(run, {job: [_guarded(run, job, change, []) for change in changes] for job, changes in plans.items()})


def apply_registries(run: Run, plans: Mapping[Job, Sequence[Change]], *, sources_just_written: bool) -> None:
    """The lists are read side by side, so a run may hold an old CatalogSource and a Deployment that is newer."""

    def checked(job: Job) -> list[Change]:
        changes, sources = plans[job], _sources(job)
        replacing = next((change for change in changes if change.writes and change.action != CREATED), None)
        unconfirmed = [ref for ref in sources if not (sources_just_written and ref in job.written)]
        if replacing and not run.check_mode and (failure := attempt(partial(_confirm, run, job, unconfirmed))):
            return [replacing.instead(FAILED, failure.reason, failure.message)]
        return [_guarded(run, job, change, sources) for change in changes]

    apply_plans(run, dict(zip(plans, parallel(checked, list(plans), run.client.connection.concurrency))))


def _sources(job: Job) -> list[Ref]:
    """The objects that say what the catalog is. Without the CatalogSource API, the Deployment holds the manifest."""
    catalog = job.catalog
    return [catalog.ref if job.scope.has_crd else catalog.deployment, *([catalog.content] if catalog.config_map else [])]


def _guarded(run: Run, job: Job, change: Change, sources: Sequence[Ref]) -> Change:
    def replan(planner: Callable[[Obj | None], Change], live: Obj | None) -> Change:
        again = planner(live)
        if again.writes:
            _confirm(run, job, [ref for ref in sources if ref != change.ref])
            # Another run with the same manifests has left nothing that this write would undo.
            if live and change.ref in _sources(job):
                found, *expected = (_version(change.ref, obj) for obj in (live, change.before, change.current))
                if found not in expected:
                    raise _overtaken(change.ref)
        return again

    return replace(change, replan=partial(replan, change.replan)) if change.replan else change


def _confirm(run: Run, job: Job, sources: Sequence[Ref]) -> None:
    for ref in sources:
        known, live = job.scope.get(ref), run.client.get(ref, fresh=True)
        untouched = known and live and known["metadata"].get("resourceVersion") == live["metadata"]["resourceVersion"]
        if not untouched and _version(ref, known) != _version(ref, live):
            raise _overtaken(ref)


def _version(ref: Ref, obj: Obj | None) -> Any:
    """What decides the catalog's content. Labels, owners and status may change freely."""
    if obj is None:
        return None
    if ref.resource == CONFIG_MAP:
        return content_digest(obj)
    annotations = annotations_of(obj)
    if ref.resource == DEPLOYMENT:
        return annotations.get(marks.MANIFEST)
    template = annotations.get(IMAGE_TEMPLATE)
    spec = as_olm_writes({**obj["spec"], "image": template} if template else obj["spec"])
    return spec, annotations.get(marks.ORIGINAL_SPEC)


def _overtaken(ref: Ref) -> Failure:
    return Failure("Conflict", f"Someone else changed {ref} during this run, and their version stays. Run again to replace it.")
