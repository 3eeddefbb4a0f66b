"""Plans a catalog's registry: the objects it needs, and the removal of those that an earlier type or mode left."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from ...engine.change import UNCHANGED, Change, decide
from ...engine.ownership import conflict, owner_labels
from ...kube.resources import DEPLOYMENT, POD, Obj, Ref, annotations_of
from .. import marks
from ..health.assessing import judge_rollout
from ..health.rollout import Rollout, config_map_of, olm_rollout, our_rollout, was_edited
from ..job import Job
from ..manifests import as_manifest
from ..model import ADDRESS, ROLE, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT
from ..modes import OLM
from .config_maps import ContentUse
from .converge import Wanted, converge, owner_reference, refuse_unmarked, removal
from .deployment import wanted_deployment
from .retrying import BACKS_OFF
from .supporting import Builder, supporting_objects


class Plan(NamedTuple):
    changes: list[Change]
    held: list[Change]  # What must wait, because an old version still needs it and is the only one that serves.


def plan_registry(job: Job, use: ContentUse, *, assume_serving: bool = False) -> Plan:
    catalog = job.catalog
    reads = [catalog.config_map] if catalog.config_map else []
    support, final = _support(job, reads), []
    if job.runs_here:
        deployment = _deployment(job, support)
        final = [deployment]
        rollout = our_rollout(catalog, job.scope, deployment.current)
    else:
        rollout = Rollout([], []) if catalog.source_type == ADDRESS else olm_rollout(catalog, job.scope)
    wanted = {*supporting_objects(catalog, reads), *(change.ref for change in final)}
    leftovers = _leftovers(job, wanted) + use.release(job, stage=2, needs=frozenset(wanted))
    if assume_serving or rollout.serving or not rollout.old_answering:
        return Plan(support + final + leftovers, [])
    # The old pod reads its ConfigMap again if its container restarts.
    old_reads = sorted({config_map_of(pod) for pod in rollout.old_answering} - {"", *reads})
    interim = _support(job, reads + old_reads) if old_reads else support
    narrowed = [change for change in support if old_reads and change.ref in (catalog.role, catalog.server_policy)]
    return Plan(interim + final, leftovers + narrowed)


def _is_ours(job: Job, obj: Obj) -> bool:
    """Made by us for this catalog, or by OLM for a CatalogSource that is now in our care."""
    if marks.is_marked(obj):
        return marks.marked_catalog(obj) in (job.catalog.name, "")
    if marks.CATALOG in annotations_of(obj):
        return False  # We made it, and another manager has since put its name on it.
    in_our_care = job.mode != OLM or marks.is_marked(job.source)
    return in_our_care and marks.is_owned_by(obj, job.source) and not marks.has_other_manager(obj)


def _support(job: Job, config_maps: list[str]) -> list[Change]:
    builders = supporting_objects(job.catalog, config_maps).items()
    if job.mode == OLM:
        ours = [(ref, build) for ref, build in builders if marks.marked_catalog(job.scope.get(ref)) == job.catalog.name]
        return [decide(partial(_hand_over, job, ref, build), job.scope.get(ref)) for ref, build in ours]
    return [decide(partial(_ensure, job, ref, build, frozenset()), job.scope.get(ref)) for ref, build in builders]


def _ensure(job: Job, ref: Ref, build: Builder, needs: frozenset[Ref], live: Obj | None) -> Change:
    catalog = job.catalog
    if live and not _is_ours(job, live):
        if other := marks.marked_catalog(live):
            return conflict(ref, live, job.on_conflict, f"It serves the catalog {other}; rename one of the two.")
        if refusal := refuse_unmarked(ref, live, job.on_conflict):
            return refusal
    wanted = build(live)
    labels = {**wanted.labels, **owner_labels(marks.MODULE), marks.OLM_MANAGED: "true", marks.CATALOG: catalog.name}
    annotations = {**wanted.annotations, marks.CATALOG: catalog.name}
    if not job.scope.has_crd and ref.resource in (DEPLOYMENT, SERVICE):
        annotations[marks.MANIFEST] = marks.encode(as_manifest(catalog))
    owner = owner_reference(catalog.ref, job.source, controller=ref.resource == DEPLOYMENT)
    wanted = wanted._replace(labels=labels, annotations=annotations, owner=owner)
    return converge(ref, live, wanted, job.on_conflict, stage=1 if needs else 0, needs=needs)


def _hand_over(job: Job, ref: Ref, build: Builder, live: Obj | None) -> Change:
    """OLM keeps an object that it finds under the right name and never corrects it, so it must be right when our marks go."""
    if marks.marked_catalog(live) != job.catalog.name:
        return Change(UNCHANGED, ref, live)
    wanted = build(live)
    labels = {**wanted.labels, marks.OLM_MANAGED: "true"}
    owner = owner_reference(job.catalog.ref, job.source)
    return converge(ref, live, Wanted(wanted.fields, labels, {}, owner, wanted.recreate), job.on_conflict)


def _deployment(job: Job, support: list[Change]) -> Change:
    ref = job.catalog.deployment
    observed = job.scope.get(ref)
    restart = str(observed["metadata"].get("generation", "")) if observed and _needs_new_pod(job, observed, support) else ""
    needs = frozenset(change.ref for change in support)
    return decide(partial(_ensure, job, ref, lambda live: wanted_deployment(job, live, restart), needs), observed)


def _needs_new_pod(job: Job, deployment: Obj, support: list[Change]) -> bool:
    rollout = our_rollout(job.catalog, job.scope, deployment)
    if job.new_digest or was_edited(rollout):
        return True
    # What made the pod fail may be mended now, but Kubernetes would take up to five minutes to try again.
    rights = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING)
    mended = job.catalog.content in job.written or any(change.writes and change.ref.resource in rights for change in support)
    diagnosis = judge_rollout(rollout, job.scope, 0) if mended else None
    return diagnosis is not None and diagnosis.reason in BACKS_OFF


def _leftovers(job: Job, wanted: set[Ref]) -> list[Change]:
    catalog, is_ours = job.catalog, partial(_is_ours, job)
    found = [(ref, job.scope.get(ref)) for ref in catalog.possible_objects if ref not in wanted]
    if job.mode != OLM or catalog.source_type == ADDRESS:
        # An empty label is that of OLM's polling pod, or of a pod that a killed run had taken out of the Service.
        pods = [*job.scope.pods(catalog.name), *job.scope.pods("")]
        found += [(Ref.of(POD, pod), pod) for pod in pods if marks.is_owned_by(pod, job.source)]
    order = {"stage": 2, "needs": frozenset(wanted)}
    return [removal(ref, live, is_ours, **order) for ref, live in found if live and is_ours(live)]
