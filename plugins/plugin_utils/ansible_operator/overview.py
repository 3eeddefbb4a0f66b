"""What the operator's one ClusterOperator needs to know of all resources."""

from __future__ import annotations

from ...module_utils.engine.entry import Run
from ...module_utils.engine.transitions import stored_conditions
from ...module_utils.status.options import MAX_RELATED_OBJECTS
from .resources import GROUP, KINDS, CustomResource, list_resources
from .status import READY, REMOVAL_FAILED


def overview(run: Run, resource: CustomResource, *, removed: bool) -> None:
    """The conditions of all resources, and the resources themselves as related objects."""
    listed = [each for kind in KINDS for each in list_resources(run.client, kind)]
    # No later run would take a resource off the list once it has gone.
    staying = [each for each in listed if not ((removed and each.ref == resource.ref) or _is_leaving(each))]
    run.result["conditions"] = [
        {**entry, "message": f"{each.ref}: {entry['message']}" if entry.get("message") else ""}
        for each in staying
        for entry in stored_conditions(each.observed)
        if entry["type"] != READY
    ]
    run.result["related_objects"] = [
        {"group": GROUP, "resource": each.ref.resource.plural, "name": each.ref.name} for each in staying[:MAX_RELATED_OBJECTS]
    ]


def _is_leaving(resource: CustomResource) -> bool:
    return resource.deleting and all(entry.get("reason") != REMOVAL_FAILED for entry in stored_conditions(resource.observed))
