"""Keeps a run that another has overtaken from putting older content back.

Manifests carry no version, so the run that first writes a catalog's CatalogSource or ConfigMap wins, and the
other stops. This needs reads just before a write, so reconcile.py applies it to each plan.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from .._engine.change import CREATED, FAILED, Change
from .._engine.parallel import attempt, parallel
from .._engine.read import Reader
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, DEPLOYMENT, Obj, Ref, annotations_of
from . import metadata
from .comparing import as_olm_writes, content_digest
from .model import IMAGE_TEMPLATE
from .snapshot import Registry
from .spec import Spec
from .step import Step, StepPlan


def guard_plan(reader: Reader, spec: Spec, plan: StepPlan) -> StepPlan:
    if spec.check_mode or all(step.confirm is None for step in plan.steps):
        return plan
    return plan.with_steps(parallel(partial(_guard_step, reader), plan.steps, spec.concurrency))


def _guard_step(reader: Reader, step: Step) -> Step:
    """Kinds are listed side by side, so a snapshot may hold an old CatalogSource and a newer Deployment."""
    registry = step.registry
    if registry is None or step.confirm is None:
        return step
    replacing = next((change for change in step.changes if change.writes and change.action != CREATED), None)
    if replacing and (failure := _find_overtaken(reader, registry, step.confirm)):
        return step._replace(changes=[replacing.instead(FAILED, failure.reason, failure.message)])
    return step._replace(changes=[_guard_retries(reader, registry, change) for change in step.changes])


def _guard_retries(reader: Reader, registry: Registry, first: Change) -> Change:
    """A write that met a conflict is tried again only if the catalog is still the one that we read."""
    ref, planner = first.ref, first.replan
    is_user_object = ref in (registry.catalog.ref, registry.catalog.content)
    others = [] if is_user_object else [source for source in registry.sources if source != ref]

    def guard(change: Change) -> Change:
        failure = _find_overtaken(reader, registry, others)
        if not failure and change.before and ref in registry.sources:
            # A run with the same manifests may have written our version already, which undoes nothing.
            expected = [_version(ref, first.before), _version(ref, first.current)]
            failure = None if _version(ref, change.before) in expected else _overtaken(ref)
        return change.instead(FAILED, failure.reason, failure.message) if failure else change

    return replace(first, replan=lambda live: replace(planner(live), guard=guard)) if planner else first


def _find_overtaken(reader: Reader, registry: Registry, sources: Sequence[Ref]) -> Failure | None:
    for ref in sources:
        known, live = registry.namespace.get(ref), attempt(reader.live.get, ref)
        if isinstance(live, Failure):
            return live
        if known and live and known["metadata"].get("resourceVersion") == live["metadata"]["resourceVersion"]:
            continue
        if _version(ref, known) != _version(ref, live):
            return _overtaken(ref)
    return None


def _version(ref: Ref, obj: Obj | None) -> Any:
    """What decides the catalog's content. Labels, owners and status may change freely."""
    if obj is None:
        return None
    if ref.resource == CONFIG_MAP:
        return content_digest(obj)
    annotations = annotations_of(obj)
    if ref.resource == DEPLOYMENT:
        return annotations.get(metadata.MANIFEST)
    template = annotations.get(IMAGE_TEMPLATE)
    spec = as_olm_writes({**obj["spec"], "image": template} if template else obj["spec"])
    return spec, annotations.get(metadata.ORIGINAL_SPEC)


def _overtaken(ref: Ref) -> Failure:
    words = f"Someone else changed {ref} during this run, and their version stays. Run again to replace it."
    return Failure(Reason.CONFLICT, words)
