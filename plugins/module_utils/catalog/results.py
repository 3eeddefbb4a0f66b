"""The `catalogs` and `conditions` of a result."""

from __future__ import annotations

from collections.abc import Sequence

from ..engine.change import Change
from ..engine.conditions import Condition, condition
from ..engine.wording import first_few
from ..kube.resources import Obj
from .health.diagnosis import NOT_SERVING, STARTING
from .health.pod_status import image_id
from .job import Job
from .model import ADDRESS, CONFIGMAP, INVALID_INTERVAL

AVAILABLE, PROGRESSING, DEGRADED = (f"CatalogRegistry{word}" for word in ("Available", "Progressing", "Degraded"))
NOT_CHECKED = {"type": AVAILABLE, "status": "Unknown", "reason": "NotChecked"}
_MAX_LINES = 5


def catalog_entries(jobs: Sequence[Job], rejected: Sequence[Change]) -> list[Obj]:
    blank = {"healthy": False, "address": "", "image": "", "image_id": "", "mode": ""}
    unreadable = [
        {"name": change.ref.name, "namespace": "", **blank, "reason": change.reason, "message": change.message}
        for change in rejected
    ]
    return [*unreadable, *map(_entry, jobs)]


def _entry(job: Job) -> Obj:
    catalog, cause = job.catalog, job.problem or job.health.diagnosis
    complaint = "" if catalog.problem else catalog.poll.complaint
    reason, message = (cause.reason, cause.message) if cause else (INVALID_INTERVAL if complaint else "", complaint)
    return {
        "name": catalog.name,
        "namespace": catalog.namespace,
        "healthy": cause is None,
        "address": catalog.address,
        "image": _image(job),
        "image_id": image_id(job.health.pod),
        "mode": job.mode,
        "reason": reason,
        "message": message,
        **({} if job.packages is None else {"packages": job.packages}),
    }


def _image(job: Job) -> str:
    if job.catalog.source_type != CONFIGMAP:
        return "" if job.catalog.source_type == ADDRESS else job.catalog.spec["image"]
    if job.runs_here:
        return job.settings.configmap_server_image
    return job.health.pod["spec"]["containers"][0]["image"] if job.health.pod else ""


def conditions(jobs: Sequence[Job] | None, result: Obj, *, unwell: Sequence[Obj] = ()) -> list[Condition]:
    """`jobs` is None if the run ended before it could judge them. `result` is the task's, without conditions.

    `unwell` are further entries of `catalogs` that count as faults, although they did not fail the task.
    """
    judged = [job for job in jobs or () if not job.scope.failure]
    starting = [job for job in judged if not job.problem and job.health.diagnosis and job.health.diagnosis.is_starting]
    down = [job for job in judged if not job.health.answering]
    # A catalog that was skipped is no fault as long as it serves.
    stuck = [_entry(job) for job in judged if (not job.health.answering if job.problem else _shows_fault(job))]
    faults = {
        f"CatalogSource {one['namespace']}/{one['name']}: {one['reason']}: {one['message']}": one for one in [*stuck, *unwell]
    }

    if result.get("failed"):
        reason = result.get("reason") or next(change["reason"] for change in result["changes"] if change["action"] == "failed")
        degraded = condition(DEGRADED, True, reason, result["msg"])
    elif faults:
        degraded = condition(DEGRADED, True, next(iter(faults.values()))["reason"], "\n".join(list(faults)[:_MAX_LINES]))
    else:
        degraded = condition(DEGRADED, False)
    # OpenShift raises a critical alert on Available=False, so that takes every catalog to be down.
    if jobs is None or len(down) == len(judged) < len(jobs):
        available = NOT_CHECKED
    elif down and len(down) == len(judged):
        available = condition(AVAILABLE, False, NOT_SERVING, f"Not serving: {_names(down)}.")
    else:
        available = condition(AVAILABLE, True)
    progressing = (
        condition(PROGRESSING, True, STARTING, f"Starting: {_names(starting)}.") if starting else condition(PROGRESSING, False)
    )
    # A removal says nothing about whether other catalogs serve.
    return [progressing, degraded] if jobs == [] else [available, progressing, degraded]


def _names(jobs: Sequence[Job]) -> str:
    return first_few([f"{job.catalog.namespace}/{job.catalog.name}" for job in jobs])


def _shows_fault(job: Job) -> bool:
    return job.health.diagnosis is not None and not job.health.diagnosis.is_starting
