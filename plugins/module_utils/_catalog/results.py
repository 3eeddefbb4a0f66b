"""The `catalogs` and `conditions` of a result."""

from __future__ import annotations

from collections.abc import Sequence

from .._engine.change import Change
from .._engine.conditions import Condition, condition
from .._engine.names import first_few
from .._kube.reasons import Reason
from .._kube.resources import Obj
from .model import ADDRESS, CONFIGMAP, FILES
from .packages import package_changes
from .rollout import image_id
from .snapshot import Registry

AVAILABLE, PROGRESSING, DEGRADED = (
    f"CatalogRegistry{word}" for word in ("Available", "Progressing", "Degraded")
)
NOT_CHECKED = {"type": AVAILABLE, "status": "Unknown", "reason": Reason.NOT_CHECKED}
_MAX_LINES = 5


def catalog_entries(registries: Sequence[Registry], rejected: Sequence[Change]) -> list[Obj]:
    blank = {"healthy": False, "address": "", "image": "", "image_id": "", "mode": ""}
    unreadable = [
        {
            "name": change.ref.name,
            "namespace": "",
            **blank,
            "reason": change.reason,
            "message": change.message,
        }
        for change in rejected
    ]
    return [*unreadable, *map(_entry, registries)]


def _entry(registry: Registry) -> Obj:
    catalog, cause = registry.catalog, registry.problem or registry.health.diagnosis
    error = "" if catalog.problem else catalog.poll.error
    reason, message = (
        (cause.reason, cause.message) if cause else (Reason.INVALID_INTERVAL_ERROR if error else "", error)
    )
    return {
        "name": catalog.name,
        "namespace": catalog.namespace,
        "healthy": cause is None,
        "address": catalog.address,
        "image": _image(registry),
        "image_id": image_id(registry.health.pod),
        "mode": registry.mode,
        "reason": reason,
        "message": message,
        **({} if registry.packages is None else {"packages": registry.packages}),
        **({"package_changes": package_changes(*registry.update)} if registry.update else {}),
        **registry.entry,
    }


def _image(registry: Registry) -> str:
    if registry.catalog.source_type == FILES:
        return registry.settings.opm_image
    if registry.catalog.source_type != CONFIGMAP:
        return "" if registry.catalog.source_type == ADDRESS else registry.catalog.spec["image"]
    if registry.runs_here:
        return registry.settings.configmap_server_image
    return registry.health.pod["spec"]["containers"][0]["image"] if registry.health.pod else ""


def conditions(
    registries: Sequence[Registry] | None, result: Obj, *, unhealthy: Sequence[Obj] = ()
) -> list[Condition]:
    """`registries` is None if the run ended before it could judge them. `result` is the task's so far.

    `unhealthy` are further entries of `catalogs` that count as faults, although they did not fail the task.
    """
    judged = [registry for registry in registries or () if not registry.namespace.failure]
    starting = [registry for registry in judged if registry.is_starting]
    down = [registry for registry in judged if not registry.health.answering]
    # A catalog that was skipped does not count as a fault while it still serves.
    stuck = [
        _entry(registry)
        for registry in judged
        if registry.fault and not (registry.problem and registry.health.answering)
    ]
    faults = {_fault_line(one): one for one in [*stuck, *unhealthy]}

    if result.get("failed"):
        reason = result.get("reason") or next(
            change["reason"] for change in result["changes"] if change["action"] == "failed"
        )
        degraded = condition(DEGRADED, True, reason, result["msg"])
    elif faults:
        degraded = condition(
            DEGRADED, True, next(iter(faults.values()))["reason"], "\n".join(list(faults)[:_MAX_LINES])
        )
    else:
        degraded = condition(DEGRADED, False)
    # OpenShift raises a critical alert on Available=False, so it is False only if every catalog is down.
    if registries is None or len(down) == len(judged) < len(registries):
        available = NOT_CHECKED
    elif down and len(down) == len(judged):
        available = condition(AVAILABLE, False, Reason.NOT_SERVING, f"Not serving: {_names(down)}.")
    else:
        available = condition(AVAILABLE, True)
    progressing = (
        condition(PROGRESSING, True, Reason.STARTING, f"Starting: {_names(starting)}.")
        if starting
        else condition(PROGRESSING, False)
    )
    # A removal says nothing about whether other catalogs serve.
    return [progressing, degraded] if registries == [] else [available, progressing, degraded]


def _fault_line(entry: Obj) -> str:
    subject = f"{entry.get('kind', 'CatalogSource')} {_place(entry['namespace'], entry['name'])}"
    return f"{subject}: {entry['reason']}: {entry['message']}"


def _place(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def _names(registries: Sequence[Registry]) -> str:
    return first_few([_place(registry.catalog.namespace, registry.catalog.name) for registry in registries])
