"""cluster_operator_status, from its options to its result."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import partial

from .._engine.change import FAILED, SKIPPED, Change
from .._engine.conditions import stored_conditions
from .._engine.loop import converge
from .._engine.names import first_few, quoted
from .._engine.operator import Operator, read_operator, record_event
from .._engine.run import Run
from .._engine.times import format_time
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .observe import observe
from .plan import plan
from .plan_conditions import wanted_status
from .spec import GOOD_STATUS, InputCondition, Spec, input_condition, parse_spec


def publish_status(run: Run) -> None:
    spec = parse_spec(run.options, datetime.now(timezone.utc))
    if spec.unused_types:
        rule = f"A condition counts only if its type ends in one of {', '.join(GOOD_STATUS)}."
        run.warnings.append(f"{rule} Left out: {first_few([quoted(type_) for type_ in spec.unused_types])}.")
    operator, spec = (None, spec) if spec.absent else _with_operator(run, spec)

    snapshot, planned, _outcomes = converge(run, partial(observe, run.reader, spec), partial(plan, spec))

    if spec.absent:
        if snapshot.cluster_operator is None and not snapshot.api_missing:
            run.warnings.append(f"{spec.ref} does not exist. If you expected to delete one, check the name.")
        return
    last = run.outcomes[-1]
    if last.action == FAILED:
        return
    if snapshot.api_missing:
        run.warnings.append(last.message)
    _return_conditions(run, spec, last, planned.planned_at)
    if operator and last.reason != Reason.SUPERSEDED and any(outcome.writes for outcome in run.outcomes):
        states = ", ".join(f"{entry['type']}={entry['status']}" for entry in run.result["conditions"])
        record_event(run, operator, Reason.OPERATOR_STATUS_CHANGED, f"{spec.ref}: {states}")


def _with_operator(run: Run, spec: Spec) -> tuple[Operator | None, Spec]:
    """The operator resource, if the task names one, and the spec with that resource's conditions added."""
    try:
        operator = read_operator(run)
    except Failure as failure:
        if failure.reason not in (Reason.OPERATOR_MISSING, Reason.FORBIDDEN):
            raise
        # The server is reachable, so the fault is published. Otherwise an old, healthy status would stay.
        run.failures.append(failure)
        statuses = {**dict.fromkeys(GOOD_STATUS, "Unknown"), "Degraded": "True"}
        return None, spec.with_inputs(
            InputCondition(f"Operator{output}", status, failure.reason, failure.message)
            for output, status in statuses.items()
        )
    if operator:
        spec = spec.with_inputs(map(input_condition, stored_conditions(operator.observed)))
        spec = replace(spec, unmanaged=operator.management_state == "Unmanaged")
    return operator, spec


def _return_conditions(run: Run, spec: Spec, outcome: Change, now: datetime) -> None:
    """Puts the four conditions in the result, even if there was no ClusterOperator to write them to."""
    stored, due = (outcome.current or {}).get("status") or {}, None
    if outcome.reason == Reason.SUPERSEDED:
        status = stored
    elif outcome.action == SKIPPED:
        # With nowhere to store its clock, inertia would hold a fault back for ever.
        status = wanted_status(replace(spec, inertia=timedelta()), {}, now).status
    else:
        status, due = wanted_status(spec, stored, now)
    run.result["conditions"] = [
        entry for entry in status.get("conditions", []) if entry["type"] in GOOD_STATUS
    ]
    if due:
        run.result["degraded_after"] = after = format_time(due)
        run.warnings.append(f"degraded_inertia holds a fault back. Run again after {after} to report it.")
