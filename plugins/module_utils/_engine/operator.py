"""The `operator` option: a custom resource that steers a module, and that receives its conditions and Events.

A reconciler starts with these lines, so that whatever goes wrong after them shows on the resource:

    operator = follow_operator(run)
    if operator and not operator.managed:
        return
"""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from .._kube.errors import Failure, InvalidInput
from .._kube.reasons import Reason
from .._kube.resources import DEPLOYMENT, EVENT, Obj, Ref, Resource
from .change import FAILED, UNCHANGED, UPDATED, WRITES, Change, decide
from .conditions import Condition, is_platform_resource, other_maintainer, stored_conditions, with_conditions
from .names import check_name, check_namespace, first_few, quoted, suggestion
from .ownership import MANAGER
from .read import Reader
from .run import Run
from .times import format_time, utc_now

OPERATOR_OPTION = {
    "type": "dict",
    "options": {
        "api_version": {"type": "str", "required": True, "aliases": ["apiVersion"]},
        "kind": {"type": "str", "required": True},
        "name": {"type": "str", "required": True},
        "namespace": {"type": "str"},
    },
}

ETCD_OPERATOR = Ref(DEPLOYMENT, "openshift-etcd-operator", "etcd-operator")
_API_VERSION = re.compile(r"(?:[a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*")
_MAX_EVENT_MESSAGE = 1024


@dataclass(frozen=True)
class Operator:
    ref: Ref
    observed: Obj
    status_subresource: str  # Empty for a kind that keeps its status in the object itself.

    @property
    def spec(self) -> Obj:
        return self.observed.get("spec") or {}

    @property
    def management_state(self) -> str:
        return str(self.spec.get("managementState") or "Managed")

    @property
    def managed(self) -> bool:
        return self.management_state not in ("Unmanaged", "Removed")


def follow_operator(run: Run) -> Operator | None:
    """The resource, if the option is given. While it is managed, the run's result is published there."""
    operator = read_operator(run)
    if operator and operator.managed:
        run.finishers.append(partial(_publish, run, operator))
    elif operator:
        state = operator.management_state
        run.result.update(
            conditions=[], management_state=state, msg=f"Nothing done: {operator.ref} is {state}."
        )
    return operator


def read_operator(run: Run) -> Operator | None:
    """Two requests: the discovery of the resource's own group version, and the resource."""
    option = run.options["operator"]
    if option is None:
        return None
    api_version, name, namespace = (
        option["api_version"],
        check_name("operator.name", option["name"]),
        option["namespace"] or "",
    )
    if not _API_VERSION.fullmatch(api_version):
        raise InvalidInput("operator.api_version", f"{quoted(api_version)} is not of the form group/version.")
    if namespace:
        check_namespace("operator.namespace", namespace)
    served = {entry["name"]: entry for entry in run.client.api_resources(api_version)}
    entry = _discovered(option, [entry for plural, entry in served.items() if "/" not in plural])
    ref = Ref(
        Resource(api_version, entry["kind"], entry["name"]), namespace if entry["namespaced"] else "", name
    )
    observed = run.reader.get(ref, managed_fields=True)
    if observed is None:
        raise Failure(
            Reason.OPERATOR_MISSING, f"operator: {ref} does not exist; create it or correct the name."
        )
    return Operator(ref, observed, "status" if f"{entry['name']}/status" in served else "")


def _discovered(option: Obj, entries: Sequence[Obj]) -> Obj:
    api_version, kind = option["api_version"], option["kind"]
    entry = next((entry for entry in entries if entry["kind"].lower() == kind.lower()), None)
    if entry is None:
        advice = suggestion(kind, (entry["kind"] for entry in entries))
        raise Failure(
            Reason.OPERATOR_MISSING,
            f"operator: the server has no kind {quoted(kind)} in {api_version}.{advice}",
        )
    if entry["namespaced"] and not option["namespace"]:
        raise InvalidInput(
            "operator.namespace", f"is required, because {entry['kind']} is a namespaced kind."
        )
    return entry


def _publish(run: Run, operator: Operator, result: Obj) -> None:
    # Kinds that use the standard Condition type require a reason and a message.
    wanted = [
        {"reason": Reason.AS_EXPECTED, "message": "", **condition} for condition in result["conditions"]
    ]
    conditions: list[Condition] = []

    def plan(observed: Obj | None) -> Change:
        if observed is not operator.observed:  # The read after a conflict leaves out managedFields.
            observed = run.client.get(operator.ref, fresh=True, managed_fields=True)
        conditions[:] = _not_maintained_by_others(run, operator.ref, observed, wanted) if observed else wanted
        return _plan_conditions(operator, conditions, observed)

    (outcome,) = run.apply([decide(plan, operator.observed)])
    if result["changed"]:
        record_event(
            run, operator, Reason.OBJECTS_CHANGED, event_message(result), warning=bool(result.get("failed"))
        )
    kept = {condition.get("type") for condition in stored_conditions(outcome.stored)}
    if outcome.stored and not kept.issuperset(condition["type"] for condition in conditions):
        raise Failure(
            Reason.CONDITIONS_DROPPED,
            f"operator: the server dropped the conditions of {operator.ref}; add them to its CRD.",
        )


def _not_maintained_by_others(
    run: Run, ref: Ref, observed: Obj, wanted: Sequence[Condition]
) -> list[Condition]:
    """Writing another controller's condition could hide a fault that it reports."""
    stored, free = stored_conditions(observed), []
    for condition in wanted:
        other = other_maintainer(ref, observed, condition["type"])
        about_to_write = not other and with_conditions(stored, [condition], utc_now()) != stored
        if (
            about_to_write
            and is_platform_resource(ref)
            and ref.resource.kind == "Etcd"
            and etcd_operator_runs(run.reader)
        ):
            other = "cluster-etcd-operator"
        if other:
            run.warnings.append(
                f"The condition {condition['type']} of {ref} was not written, because {other} maintains it."
            )
        else:
            free.append(condition)
    return free


def etcd_operator_runs(reader: Reader) -> bool | None:
    """Whether OpenShift's cluster-etcd-operator has pods or is about to. None if we cannot tell."""
    try:
        deployment = reader.live.get(ETCD_OPERATOR)
    except Failure:
        return None
    return deployment is not None and any(
        (deployment.get(part) or {}).get("replicas") for part in ("spec", "status")
    )


def _plan_conditions(operator: Operator, conditions: Sequence[Condition], observed: Obj | None) -> Change:
    if observed is None:
        return Change(
            FAILED, operator.ref, reason=Reason.OPERATOR_MISSING, message="It was deleted during the run."
        )
    stored = stored_conditions(observed)
    merged = with_conditions(stored, conditions, utc_now())
    if merged == stored:
        return Change(UNCHANGED, operator.ref, observed, bookkeeping=True)
    patch = {"status": {"conditions": merged}}
    return Change(
        UPDATED,
        operator.ref,
        observed,
        patch=patch,
        subresource=operator.status_subresource,
        bookkeeping=True,
    )


def event_message(result: Obj) -> str:
    counts = ", ".join(f"{count} {action}" for action, count in result["summary"].items() if count)
    written = [change for change in result["changes"] if change["action"] in WRITES]
    names = [f"{c['kind']} {'/'.join(filter(None, (c.get('namespace'), c['name'])))}" for c in written]
    return f"{counts}: {first_few(names)}" if names else counts


def record_event(
    run: Run, operator: Operator, reason: Reason, message: str, *, warning: bool = False
) -> None:
    """If the Event cannot be written, the run warns and does not fail, because the job itself is done."""
    if run.check_mode:
        return
    target, now = operator.ref, format_time(utc_now())
    # The API server accepts Events about cluster-scoped objects in this namespace alone.
    ref = Ref(EVENT, target.namespace or "default", f"{target.name[:200].rstrip('.-')}.{time.time_ns():x}")
    involved = {
        "apiVersion": target.resource.api_version,
        **target.describe(),
        "uid": operator.observed["metadata"]["uid"],
    }
    event = {
        "metadata": {"namespace": ref.namespace, "name": ref.name},
        "involvedObject": involved,
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:_MAX_EVENT_MESSAGE],
        "source": {"component": MANAGER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        run.client.create(ref, event)
    except Failure as failure:
        if failure.reason != Reason.ALREADY_EXISTS:  # A retry met the first attempt.
            run.warnings.append(f"No Event was recorded on {target}: {failure.message}")
