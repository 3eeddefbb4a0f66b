"""Takes a catalog over from OLM without a gap. Both steps pause, since neither OLM nor a node says when it has caught up."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

from ..engine.change import DELETED, UNCHANGED, UPDATED, Change, decide
from ..engine.entry import Run
from ..kube.resources import POD, Obj, labels_of
from . import marks
from .applying import apply_plans
from .health.pod_status import is_ready
from .job import Job
from .modes import BESIDE_OLM, OLM, OLM_PASS_SECONDS, last_mode
from .observe import KINDS, refresh
from .overlap import apply_sources
from .planning.pod import DRAIN_SECONDS
from .planning.sources import plan_sources


def release_from_olm(run: Run, jobs: Sequence[Job]) -> None:
    """The CatalogSource goes first and alone: OLM would answer new content by deleting the pod that serves."""
    taken = [job for job in jobs if job.mode == BESIDE_OLM and last_mode(job.catalog, job.scope) == OLM]
    if taken and not run.check_mode:
        apply_sources(run, {job: [change for change in plan_sources(job) if change.ref == job.catalog.ref] for job in taken})
        time.sleep(OLM_PASS_SECONDS)
        refresh(run.client, {(job.scope, kind) for job in taken for kind in KINDS})


def drain_olm_pods(run: Run, plans: Mapping[Job, Sequence[Change]]) -> None:
    """OLM's pod has no pause before it stops, so it leaves the Service a while before the plan deletes it."""
    detachments = {
        job: [
            _detach(change)
            for change in changes
            if change.action == DELETED and change.ref.resource == POD and is_ready(change.before or {})
        ]
        for job, changes in plans.items()
        if job.runs_here
    }
    if any(detachments.values()) and not run.check_mode:
        apply_plans(run, detachments)
        time.sleep(DRAIN_SECONDS)


def _detach(deletion: Change) -> Change:
    def planner(live: Obj | None) -> Change:
        if marks.uid_of(live) != marks.uid_of(deletion.before) or not labels_of(live).get(marks.OLM_CATALOG):
            return Change(UNCHANGED, deletion.ref, live, bookkeeping=True)
        return Change(UPDATED, deletion.ref, live, patch={"metadata": {"labels": {marks.OLM_CATALOG: ""}}}, bookkeeping=True)

    return decide(planner, deletion.before)
