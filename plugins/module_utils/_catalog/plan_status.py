"""The last steps of a run: report what does not serve, and write the CatalogSource's status.

We write the status only where no OLM runs. Each field keeps its value until the facts behind it change.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._engine.change import SKIPPED, Change, failed
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj
from . import metadata
from .changes import patch
from .health import assess
from .model import ADDRESS, PORT
from .snapshot import Registry
from .step import Context, Step, fail_unread

_FIELDS = (
    "registryService",
    "configMapReference",
    "connectionState",
    "latestImageRegistryPoll",
    "reason",
    "message",
)
_HELD = "It stays while the old version is the only one that serves; a later run finishes this."


def report_health(at: Context) -> Iterator[Step]:
    for registry in at.registries:
        ref, found = registry.catalog.ref, registry.health.diagnosis
        if held := [change for change in registry.held if change.writes and not change.bookkeeping]:
            yield Step(notices=[change.instead(SKIPPED, Reason.STARTING, _HELD) for change in held])
        if registry.problem:
            # An earlier version may still serve, unless the pod that has replaced it was found empty.
            health, is_empty = assess(registry, at.now), registry.queried and registry.settled
            answering = health.answering and not (is_empty and registry.problem.reason == Reason.EMPTY)
            yield Step(registry.advance(health=health._replace(answering=answering)))
        elif registry.namespace.failure:
            yield fail_unread(registry, registry.namespace.failure)
        elif found and found.final and at.spec.wait and not (at.spec.check_mode and registry.written):
            yield Step(notices=[failed(ref, Failure(found.reason, found.message))])
        elif found and found.final:
            yield Step(warnings=[f"{ref}: {found.reason}: {found.message}"])


def write_status(at: Context) -> Iterator[Step]:
    for registry in at.registries:
        # A CatalogSource that the task gives and could not adopt is someone else's.
        may_write = metadata.is_managed(registry.source) or not registry.catalog.given
        # A refused update or rollback says nothing about the catalog that serves.
        refused = registry.problem and registry.problem.reason in (Reason.WOULD_STRAND, Reason.INVALID_INPUT)
        if registry.writes_status and may_write and not (registry.namespace.failure or refused):
            change = plan_status(registry, at.timestamp)
            if change.writes:
                yield Step(registry, [change])


def plan_status(registry: Registry, now: str, *, removed: bool = False) -> Change:
    """With `removed`, the status of a CatalogSource that outlives the registry we ran for it."""
    source = registry.source

    def patch_for(live: Obj) -> Obj | None:
        was_taken = metadata.is_managed(source) and not metadata.is_managed(live)
        if was_taken or metadata.uid_of(live) != metadata.uid_of(source):
            return None
        old = {key: value for key, value in (live.get("status") or {}).items() if key in _FIELDS}
        new = {} if removed else {key: value for key, value in _status(registry, old, now).items() if value}
        return None if new == old else {"status": _merge_patch(old, new)}

    return patch(registry.catalog.ref, source, patch_for, subresource="status")


def _merge_patch(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {
        key: _merge_patch(old.get(key), new.get(key)) for key in {*old, *new} if old.get(key) != new.get(key)
    }


def _status(registry: Registry, old: Obj, now: str) -> Obj:
    catalog = registry.catalog
    status = {**old, **_reason_and_message(registry, old)}
    if registry.problem:
        # The spec may be what is wrong, so of the other fields only the connection is updated.
        if "serviceName" in old.get("registryService", {}) and "connectionState" in old:
            status["connectionState"] = _connection(
                registry, old["connectionState"].get("address", ""), old, now
            )
        return status
    polled = (registry.polled_at or old.get("latestImageRegistryPoll")) if catalog.poll.seconds else None
    return {
        **status,
        "registryService": _registry_service(registry),
        "configMapReference": _config_map_reference(registry, old, now),
        "connectionState": _connection(registry, catalog.address, old, now),
        "latestImageRegistryPoll": polled,
    }


def _reason_and_message(registry: Registry, old: Obj) -> Obj:
    if registry.problem and registry.problem.reason in (
        Reason.SPEC_INVALID_ERROR,
        Reason.CONFIG_MAP_ERROR,
        Reason.REGISTRY_SERVER_ERROR,
    ):
        return {"reason": registry.problem.reason, "message": registry.problem.message}
    if (cause := registry.fault) is None:
        message = registry.catalog.poll.error
        return {"reason": Reason.INVALID_INTERVAL_ERROR if message else "", "message": message}
    # Pod names, back-off times and log lines vary while the cause stays the same.
    same_cause = old.get("message", "").startswith(f"{cause.reason}: ") and not registry.written
    return {
        "reason": Reason.REGISTRY_SERVER_ERROR,
        "message": old["message"] if same_cause else f"{cause.reason}: {cause.message}",
    }


def _registry_service(registry: Registry) -> Obj:
    catalog = registry.catalog
    made = registry.source if catalog.source_type == ADDRESS else registry.namespace.get(catalog.service)
    service = {"protocol": "grpc", "createdAt": (made or {}).get("metadata", {}).get("creationTimestamp")}
    if catalog.source_type != ADDRESS:
        service.update(serviceName=catalog.service.name, serviceNamespace=catalog.namespace, port=str(PORT))
    return service


def _config_map_reference(registry: Registry, old: Obj, now: str) -> Obj | None:
    config_map = registry.namespace.get(registry.catalog.content)
    if config_map is None:
        return None
    reference = {
        key: config_map["metadata"].get(key) for key in ("name", "namespace", "uid", "resourceVersion")
    }
    return _stamped(reference, old.get("configMapReference"), "lastUpdateTime", now)


def _connection(registry: Registry, address: str, old: Obj, now: str) -> Obj:
    state = (
        "READY"
        if registry.health.answering
        else "CONNECTING"
        if registry.is_starting
        else "TRANSIENT_FAILURE"
    )
    return _stamped(
        {"address": address, "lastObservedState": state}, old.get("connectionState"), "lastConnect", now
    )


def _stamped(facts: Obj, old: Obj | None, key: str, now: str) -> Obj:
    return old if old and key in old and facts.items() <= old.items() else {**facts, key: now}
