"""What the operator's one ClusterOperator needs to know of all resources."""

from __future__ import annotations

from ...module_utils.engine.conditions import condition
from ...module_utils.engine.entry import Run
from ...module_utils.engine.transitions import stored_conditions
from ...module_utils.kube.resources import Obj
from ...module_utils.status.options import MAX_RELATED_OBJECTS
from ...module_utils.status.ordering import precise_now
from .resources import GROUP, KINDS, CustomResource, list_resources
from .status import READY, REMOVAL_FAILED


def overview(run: Run, resource: CustomResource, *, removed: bool) -> None:
    """The conditions of all resources, and the resources themselves as related objects."""
    run.result["observed_at"] = precise_now().isoformat()
    listed = [each for kind in KINDS for each in list_resources(run.client, kind)]
    # No later run would take a resource off the list once it has gone.
    staying = [each for each in listed if not ((removed and each.ref == resource.ref) or _is_leaving(each))]
    run.result["conditions"] = [
        {**entry, "message": f"{each.ref}: {entry['message']}" if entry.get("message") else ""}
        for each in staying
        for entry in _conditions(each)
    ]
    run.result["related_objects"] = [
        {"group": GROUP, "resource": each.ref.resource.plural, "name": each.ref.name} for each in staying[:MAX_RELATED_OBJECTS]
    ]


def _conditions(resource: CustomResource) -> list[Obj]:
    """A resource that is not being reconciled has no condition of its module, and must not pass for healthy."""
    stored, degraded = {entry["type"]: entry for entry in stored_conditions(resource.observed)}, resource.kind.degraded
    ready, failure = stored.pop(READY, {}), stored.pop("Failure", {})
    if failure.get("status") == "True":  # ansible-operator could not start a run.
        stored[degraded] = {**failure, "type": degraded}
    elif ready.get("status") == "Unknown":
        stored[degraded] = {**ready, "type": degraded}
    elif not ready:
        return [condition(f"{resource.ref.resource.kind}Progressing", True, "Pending", "Its first run has not ended.")]
    return list(stored.values())


def _is_leaving(resource: CustomResource) -> bool:
    return resource.deleting and all(entry.get("reason") != REMOVAL_FAILED for entry in stored_conditions(resource.observed))
