"""The CatalogSource's status, where no OLM is there to write it. A field keeps its value until the facts behind it change."""

from __future__ import annotations

from typing import Any

from ...engine.change import UNCHANGED, UPDATED, Change, decide
from ...kube.resources import Obj
from .. import marks
from ..job import Job
from ..model import ADDRESS, CONFIG_MAP_ERROR, INVALID_INTERVAL, PORT, REGISTRY_SERVER_ERROR, SPEC_INVALID

_FIELDS = ("registryService", "configMapReference", "connectionState", "latestImageRegistryPoll", "reason", "message")


def plan_status(job: Job, now: str, *, removed: bool = False) -> Change:
    """With `removed`, the status of a CatalogSource that outlives the registry we ran for it."""
    ref, uid, was_ours = job.catalog.ref, marks.uid_of(job.source), marks.is_marked(job.source)

    def planner(live: Obj | None) -> Change:
        old = {key: value for key, value in ((live or {}).get("status") or {}).items() if key in _FIELDS}
        new = {} if removed else {key: value for key, value in _status(job, old, now).items() if value}
        if new == old or live is None or marks.uid_of(live) != uid or (was_ours and not marks.is_marked(live)):
            return Change(UNCHANGED, ref, live, bookkeeping=True)
        return Change(UPDATED, ref, live, patch={"status": _merge_patch(old, new)}, subresource="status", bookkeeping=True)

    return decide(planner, job.source)


def _merge_patch(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: _merge_patch(old.get(key), new.get(key)) for key in {*old, *new} if old.get(key) != new.get(key)}


def _status(job: Job, old: Obj, now: str) -> Obj:
    catalog = job.catalog
    status = {**old, **_complaint(job, old)}
    if job.problem:
        # The spec may be what is wrong, so the connection is the only other field that can be brought up to date.
        if "serviceName" in old.get("registryService", {}) and "connectionState" in old:
            status["connectionState"] = _connection(job, old["connectionState"].get("address", ""), old, now)
        return status
    polled = (job.polled_at or old.get("latestImageRegistryPoll")) if catalog.poll.seconds else None
    return {
        **status,
        "registryService": _registry_service(job),
        "configMapReference": _config_map_reference(job, old, now),
        "connectionState": _connection(job, catalog.address, old, now),
        "latestImageRegistryPoll": polled,
    }


def _complaint(job: Job, old: Obj) -> Obj:
    if job.problem and job.problem.reason in (SPEC_INVALID, CONFIG_MAP_ERROR, REGISTRY_SERVER_ERROR):
        return {"reason": job.problem.reason, "message": job.problem.message}
    found = job.health.diagnosis
    cause = job.problem or (found if found and not found.is_starting else None)
    if cause is None:
        message = job.catalog.poll.complaint
        return {"reason": INVALID_INTERVAL if message else "", "message": message}
    # Pod names, back-off times and log lines vary while the cause stays the same.
    same_cause = old.get("message", "").startswith(f"{cause.reason}: ") and not job.written
    return {"reason": REGISTRY_SERVER_ERROR, "message": old["message"] if same_cause else f"{cause.reason}: {cause.message}"}


def _registry_service(job: Job) -> Obj:
    catalog = job.catalog
    made = job.source if catalog.source_type == ADDRESS else job.scope.get(catalog.service)
    service = {"protocol": "grpc", "createdAt": (made or {}).get("metadata", {}).get("creationTimestamp")}
    if catalog.source_type != ADDRESS:
        service.update(serviceName=catalog.service.name, serviceNamespace=catalog.namespace, port=str(PORT))
    return service


def _config_map_reference(job: Job, old: Obj, now: str) -> Obj | None:
    config_map = job.scope.get(job.catalog.content)
    if config_map is None:
        return None
    reference = {key: config_map["metadata"].get(key) for key in ("name", "namespace", "uid", "resourceVersion")}
    return _stamped(reference, old.get("configMapReference"), "lastUpdateTime", now)


def _connection(job: Job, address: str, old: Obj, now: str) -> Obj:
    found = job.health.diagnosis
    starting = found is not None and found.is_starting and not job.problem
    state = "READY" if job.health.answering else "CONNECTING" if starting else "TRANSIENT_FAILURE"
    return _stamped({"address": address, "lastObservedState": state}, old.get("connectionState"), "lastConnect", now)


def _stamped(facts: Obj, old: Obj | None, key: str, now: str) -> Obj:
    return old if old and key in old and facts.items() <= old.items() else {**facts, key: now}
