"""cluster_operator_status from options to outcomes."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial

from ..engine.change import FAILED, SKIPPED, Change, decide
from ..engine.entry import Run
from ..engine.names import quoted
from ..engine.operator import Operator, read_operator, record_event
from ..engine.timestamps import format_time, utc_now
from ..engine.transitions import stored_conditions
from ..engine.wording import first_few
from ..kube.client import Client
from ..kube.errors import ApiError, Failure, InvalidInput
from ..kube.resources import Obj
from .options import Report, parse_report, reading_of
from .plan import CLUSTER_OPERATOR, SUPERSEDED, plan_claim, plan_removal, plan_status, ref_of
from .union import GOOD_STATUS, Reading
from .wanted import wanted_status


def publish_status(run: Run) -> None:
    report = parse_report(run.options)
    absent, operator = run.options["state"] == "absent", None
    if not absent:
        _check_types(run, _without_ignored(run, report))
        operator, report = _with_operator(run, report)
        report = _without_ignored(run, report)

    try:
        observed = run.client.get(ref_of(report), fresh=True)
    except ApiError as error:
        if not _api_is_missing(run.client, error):
            raise
        _without_api(run, report)
        return

    if absent:
        if observed is None:
            run.warnings.append(
                f"{ref_of(report)} does not exist. If you expected to delete one, check the name."
            )
        run.apply([decide(partial(plan_removal, report), observed)])
        return

    now = utc_now()
    (claim,) = run.apply([decide(partial(plan_claim, report, now), observed)])
    outcome = claim
    if claim.action not in (FAILED, SKIPPED):
        (outcome,) = run.apply(
            [decide(partial(plan_status, report, now, just_claimed=claim.writes), claim.current)]
        )
    if outcome.action == FAILED:
        return
    if outcome.reason == SUPERSEDED:
        run.result["conditions"] = [
            entry for entry in stored_conditions(outcome.current) if entry["type"] in GOOD_STATUS
        ]
        return
    _describe(run, report, None if outcome.action == SKIPPED else outcome.current, now)
    if operator and (claim.writes or outcome.writes):
        states = ", ".join(f"{entry['type']}={entry['status']}" for entry in run.result["conditions"])
        record_event(run, operator, "OperatorStatusChanged", f"{ref_of(report)}: {states}")


def _without_ignored(run: Run, report: Report) -> Report:
    ignored = run.options["ignore_conditions"]
    counted = (
        reading for reading in report.readings if not any(fnmatchcase(reading.type, glob) for glob in ignored)
    )
    return replace(report, readings=tuple(counted))


def _check_types(run: Run, report: Report) -> None:
    """Other kinds have types such as Ready, which are left out. A misspelt Degraded would hide a fault, so it is refused."""
    if unused := sorted(
        {reading.type for reading in report.readings if not reading.type.endswith(tuple(GOOD_STATUS))}
    ):
        names = first_few([quoted(type_) for type_ in unused])
        run.warnings.append(
            f"A condition counts only if its type ends in one of {', '.join(GOOD_STATUS)}. Left out: {names}."
        )
    for type_ in unused:
        for output in GOOD_STATUS:
            endings = [type_.lower()[-len(output) - slack :] for slack in (-1, 0, 1)]
            if get_close_matches(output.lower(), endings, cutoff=0.85) and not type_.endswith("Unavailable"):
                advice = f"End it in {output}, or list it in ignore_conditions."
                raise InvalidInput("conditions", f"the type {quoted(type_)} would not count. {advice}")


def _with_operator(run: Run, report: Report) -> tuple[Operator | None, Report]:
    try:
        operator = read_operator(run)
    except InvalidInput:
        raise
    except Failure as failure:
        if failure.reason not in ("OperatorMissing", "Forbidden"):
            raise
        # The server is there to be told. Saying nothing would leave an old healthy status standing.
        run.failures.append(failure)
        statuses = {**dict.fromkeys(GOOD_STATUS, "Unknown"), "Degraded": "True"}
        unread = (
            Reading(f"Operator{output}", status, failure.reason, failure.message)
            for output, status in statuses.items()
        )
        return None, replace(report, readings=(*report.readings, *unread))
    if operator is None:
        return None, report
    readings = (*report.readings, *map(reading_of, stored_conditions(operator.observed)))
    return operator, replace(report, readings=readings, unmanaged=operator.management_state == "Unmanaged")


def _api_is_missing(client: Client, error: ApiError) -> bool:
    if error.reason == "Forbidden":
        return not client.serves(CLUSTER_OPERATOR)
    # Any web server at a wrong address says 404. Only an API server knows its version.
    return error.reason == "ApiMissing" and bool(client.version())


def _without_api(run: Run, report: Report) -> None:
    absent = f"The cluster has no ClusterOperator API ({CLUSTER_OPERATOR.api_version})"
    if run.options["if_api_missing"] == "fail":
        message = f"{absent}; install its CRD, or set if_api_missing to skip."
        run.apply([Change(FAILED, ref_of(report), reason="ApiMissing", message=message)])
        return
    if run.options["state"] == "absent":
        run.apply([plan_removal(report, None)])
        return
    message = f"{absent}, so no status was reported."
    run.warnings.append(message)
    run.apply([Change(SKIPPED, ref_of(report), reason="ApiMissing", message=message)])
    _describe(run, report, None, utc_now())


def _describe(run: Run, report: Report, published: Obj | None, now: datetime) -> None:
    if published is None:
        # With nowhere to keep its clock, inertia would hold a fault back for ever.
        report = replace(report, inertia=timedelta())
    status, degraded_after = wanted_status(report, (published or {}).get("status") or {}, now)
    run.result["conditions"] = [entry for entry in status["conditions"] if entry["type"] in GOOD_STATUS]
    if degraded_after:
        run.result["degraded_after"] = format_time(degraded_after)
        run.warnings.append(
            f"degraded_inertia holds a fault back. Run again after {format_time(degraded_after)} to report it."
        )
