"""After the role: the resource's status, and the inputs of the operator's one ClusterOperator.

The status is written only when it differs. ansible-operator's manageStatus is off, as it writes twice a run.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timezone

from ...module_utils._engine.change import ACTIONS, CREATED, FAILED, SKIPPED, UNCHANGED, UPDATED
from ...module_utils._engine.conditions import Condition, condition, stored_conditions, with_conditions
from ...module_utils._engine.operator import event_message, record_event
from ...module_utils._engine.run import Run
from ...module_utils._engine.times import utc_now
from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import Obj
from ...module_utils._status.spec import GOOD_STATUS, MAX_RELATED_OBJECTS
from .claims import ungated_names
from .resources import (
    GROUP,
    KINDS,
    TARGET_CONFIG,
    CustomResource,
    list_dependents,
    list_resources,
    start_watches,
)

READY = "Ready"
_CATALOG_FIELDS = ("name", "namespace", "healthy", "address", "image_id", "mode", "reason")
_MAX_WARNINGS = 10


def report(run: Run, resource: CustomResource, results: Sequence[Obj]) -> None:
    """`results` are those of the plan, the role and the removal, as far as they ran."""
    outcome = _combined(results)
    failure = outcome["failure"].get("message", "")
    run.result.update(
        removed=resource.deleting and not failure, retry=resource.deleting and bool(failure), failure=failure
    )
    if run.result["removed"]:
        return
    status = _status(resource, outcome) if resource.managed else _unmanaged_status(resource)
    status["observedGeneration"] = resource.observed["metadata"]["generation"]
    if resource.kind is TARGET_CONFIG:
        status["ungated"] = _ungated_to_store(resource, settled=resource.managed and not outcome["failure"])
    if outcome["changed"]:
        record_event(
            run, resource, Reason.OBJECTS_CHANGED, event_message(outcome), warning=bool(outcome["failure"])
        )
    if status != resource.status:
        patch = {
            "metadata": {"uid": resource.observed["metadata"]["uid"]},
            "status": {**dict.fromkeys(resource.status), **status},
        }
        run.client.patch(resource.ref, patch, subresource="status")
    if outcome["changed"] and not resource.deleting:
        start_watches(run.client, resource, list_dependents(run.client, resource))


def _combined(results: Sequence[Obj]) -> Obj:
    def all_of(key: str) -> list:
        return [entry for result in results for entry in result.get(key) or ()]

    changes = all_of("changes")
    failure = {}
    if failed := next((result for result in results if result.get("failed")), None):
        reason = failed.get("reason") or next(
            (change["reason"] for change in changes if change["action"] == FAILED), Reason.ERROR
        )
        failure = {"reason": reason, "message": failed.get("msg") or "The task failed."}
    elif stranded := results[0].get("stranded"):
        failure = {"reason": Reason.PRUNE_HELD, "message": stranded}
    return {
        "changed": any(result.get("changed") for result in results),
        "failure": failure,
        "summary": {
            action: sum(result.get("summary", {}).get(action, 0) for result in results) for action in ACTIONS
        },
        "changes": changes,
        # The role's conditions come first, because those of a removal do not cover the objects that stay.
        "conditions": next((result["conditions"] for result in results if result.get("conditions")), []),
        "catalogs": all_of("catalogs"),
        "warnings": all_of("warnings"),
    }


def _status(resource: CustomResource, outcome: Obj) -> Obj:
    summary = outcome["summary"]
    # ansible-operator sets Failure when it cannot start a run, and would never clear it.
    earlier = [entry for entry in stored_conditions(resource.observed) if entry["type"] != "Failure"]
    status = {
        "conditions": with_conditions(earlier, _conditions(resource, outcome), utc_now()),
        "objects": summary[CREATED]
        + summary[UPDATED]
        + summary[UNCHANGED]
        - _rolled_workloads(resource, outcome),
        "summary": summary,
    }
    # Otherwise the first quiet run after a change would write, only to call the same objects unchanged.
    if "summary" in resource.status and not outcome["changed"] and _tally(resource.status) == _tally(status):
        status["summary"] = resource.status["summary"]
    if catalogs := outcome["catalogs"]:
        status["catalogs"] = [{key: entry[key] for key in _CATALOG_FIELDS} for entry in catalogs]
        status["healthy"] = f"{sum(entry['healthy'] for entry in catalogs)}/{len(catalogs)}"
    if outcome["warnings"]:
        status["warnings"] = outcome["warnings"][:_MAX_WARNINGS]
    return status


def _rolled_workloads(resource: CustomResource, outcome: Obj) -> int:
    """They count as updated, but are not the resource's objects."""
    own = {dependent.kind for dependent in resource.kind.dependents}
    return sum(change["action"] == UPDATED and change["kind"] not in own for change in outcome["changes"])


def _tally(status: Obj) -> tuple[int, int, int]:
    return status["objects"], status["summary"][SKIPPED], status["summary"][FAILED]


def _conditions(resource: CustomResource, outcome: Obj) -> list[Condition]:
    conditions: dict[str, Condition] = {entry["type"]: entry for entry in outcome["conditions"]}
    degraded, failure = resource.kind.degraded, outcome["failure"]
    if failure and conditions.get(degraded, {}).get("status") != "True":
        conditions[degraded] = condition(degraded, True, **failure)
    bad = (
        entry
        for ending, good_status in GOOD_STATUS.items()
        for entry in conditions.values()
        if entry["type"].endswith(ending) and entry["status"] != good_status
    )
    if cause := failure or next(bad, None):
        ready = condition(
            READY,
            False,
            Reason.REMOVAL_FAILED if resource.deleting else cause["reason"],
            cause.get("message", ""),
        )
    else:
        ready = condition(READY, True)
    return [{"reason": Reason.AS_EXPECTED, "message": "", **entry} for entry in (ready, *conditions.values())]


def _unmanaged_status(resource: CustomResource) -> Obj:
    state = resource.management_state
    ready = condition(READY, "Unknown", state, f"Nothing is done while managementState is {state}.")
    stored = [entry for entry in stored_conditions(resource.observed) if entry["type"] == READY]
    return {"conditions": with_conditions(stored, [ready], utc_now())}


def _ungated_to_store(resource: CustomResource, *, settled: bool) -> list[str]:
    names = ungated_names(resource)
    return sorted(names & {entry["name"] for entry in resource.spec["configmaps"]} if settled else names)


def overview(run: Run, resource: CustomResource, *, removed: bool) -> None:
    """The conditions of all resources, and the resources themselves as related objects."""
    run.result["observed_at"] = datetime.now(timezone.utc).isoformat()
    listed = [each for kind in KINDS for each in list_resources(run.client, kind)]
    # No later run would take a resource off the list once it has gone.
    staying = [each for each in listed if not ((removed and each.ref == resource.ref) or _is_leaving(each))]
    run.result["conditions"] = [
        {**entry, "message": f"{each.ref}: {entry['message']}" if entry.get("message") else ""}
        for each in staying
        for entry in _published_conditions(each)
    ]
    run.result["related_objects"] = [
        {"group": GROUP, "resource": each.ref.resource.plural, "name": each.ref.name}
        for each in staying[:MAX_RELATED_OBJECTS]
    ]


def _published_conditions(resource: CustomResource) -> list[Obj]:
    """A resource that is not being reconciled lacks its module's conditions, but must not look healthy."""
    stored = {entry["type"]: entry for entry in stored_conditions(resource.observed)}
    degraded = resource.kind.degraded
    ready, failure = stored.pop(READY, {}), stored.pop("Failure", {})
    if failure.get("status") == "True":  # ansible-operator could not start a run.
        stored[degraded] = {**failure, "type": degraded}
    elif ready.get("status") == "Unknown":
        stored[degraded] = {**ready, "type": degraded}
    elif not ready:
        return [
            condition(
                f"{resource.ref.resource.kind}Progressing",
                True,
                Reason.PENDING,
                "Its first run has not ended.",
            )
        ]
    return list(stored.values())


def _is_leaving(resource: CustomResource) -> bool:
    return resource.deleting and all(
        entry.get("reason") != Reason.REMOVAL_FAILED for entry in stored_conditions(resource.observed)
    )
