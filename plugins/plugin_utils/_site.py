"""What the playbook site does with its roles' results: it hands them to the status role, and sums them up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable

from ..module_utils._engine.change import ACTIONS, DELETED, FAILED, SKIPPED, UNCHANGED
from ..module_utils._engine.report import report
from ..module_utils._kube.errors import Failure
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj
from ..module_utils._runner import refuse
from ..module_utils._status.spec import MAX_RELATED_OBJECTS
from ._action import FAILED_IN_SITE
from ._roles import STATUS, entry_of, says_absent
from ._summary import (
    WHOLE_FAILURE,
    HostSummary,
    Note,
    Summary,
    first_notes,
    prefixed,
    servers_of,
    subject,
    summarize,
)
from ._variables import TaskVariables, mappings_in, plain

_RelatedObject = tuple[str, str, Any, Any]  # Group, resource, namespace and name.
_MAX_NAME = 253
_SKIPS_SHOWN, _DELETIONS_SHOWN = 4, 50
VARIABLES = "variables"  # The row of a host whose variables are refused.
# Ansible's own message is not passed on, because it may quote a variable that holds a credential.
NO_RESULT = "The task failed before its module gave a result; the log above says why."


def plan_of(variables: TaskVariables) -> Obj:
    """What the first step found for this host: its `roles`, and any `refusal` of its variables."""
    return plain(variables.raw["_site"]["hosts"][variables.raw["inventory_hostname"]])


def role_results(variables: TaskVariables) -> dict[str, Obj]:
    """The result of each role that site's plan named. A role that left no result counts as failed."""
    ahead = variables.done_ahead()
    return {
        role: role_result(role, ahead.get(role) or variables.registered(f"{role}_result"))
        for role in plan_of(variables)["roles"]
    }


def host_results(variables: TaskVariables) -> dict[str, Obj]:
    refusal = plan_of(variables).get("refusal")
    return refused_variables(refusal) if refusal else role_results(variables)


def refused_variables(message: str) -> dict[str, Obj]:
    """Takes the place of the roles' results."""
    return {VARIABLES: report([], [Failure(Reason.INVALID_INPUT, message)], check_mode=False, diff=False)}


def role_result(role: str, result: Obj) -> Obj:
    if "summary" in result:
        return {**result, "failed": True} if result.get(FAILED_IN_SITE) else result
    return refuse(entry_of(role), Failure(Reason.ROLE_FAILED, NO_RESULT))


def with_other_roles(arguments: Obj, variables: TaskVariables, results: Mapping[str, Obj]) -> Obj:
    """Adds the other roles' conditions and related objects to the arguments of the status role.

    The playbook cannot do this, because nothing can add to a variable that was set with -e.
    """
    others, given = (
        {role: results[role] for role in results if role != STATUS},
        arguments.get("conditions") or [],
    )
    added = (
        {}
        if "related_objects" in arguments
        else {"related_objects": related_objects(variables.readable, others)}
    )
    if isinstance(given, list):  # The module refuses anything else.
        added["conditions"] = [
            *given,
            *(entry for role, result in others.items() for entry in _conditions(role, result)),
        ]
    return {**arguments, **added}


def _conditions(role: str, result: Obj) -> list[Obj]:
    """A role whose operator resource is unmanaged has checked nothing, which must not pass for health."""
    if state := result.get("management_state"):
        type_, _reason = entry_of(role).degraded or ("Degraded", "")
        return [{"type": type_, "status": "Unknown", "reason": state, "message": result["msg"]}]
    return result["conditions"]


def related_objects(variable: Callable[[str], Any], results: Mapping[str, Obj]) -> list[Obj]:
    """The sources, catalogs and rendered ConfigMaps, and their namespaces.

    Copies are left out, as there can be thousands. So are malformed entries, which their role has reported.
    """
    entries = {
        (group, resource, namespace, name)
        for group, resource, namespace, name in _declared(variable, results)
        if namespace and all(isinstance(text, str) and len(text) <= _MAX_NAME for text in (namespace, name))
    }
    namespaces = [
        {"group": "", "resource": "namespaces", "name": name}
        for name in sorted({entry[2] for entry in entries})
    ]
    objects = [dict(zip(("group", "resource", "namespace", "name"), entry)) for entry in sorted(entries)]
    return (namespaces + objects)[:MAX_RELATED_OBJECTS]


def _declared(variable: Callable[[str], Any], results: Mapping[str, Obj]) -> Iterator[_RelatedObject]:
    wanted = {role for role in results if not says_absent(variable(f"{role}_state"))}
    if "resource_sync" in wanted:
        for rule in mappings_in(variable("resource_sync_rules")):
            resource = {"secret": "secrets", "configmap": "configmaps"}.get(str(rule.get("kind")).lower())
            for source in mappings_in([rule.get("source")]):
                if resource and not source.get("cluster"):
                    yield "", resource, source.get("namespace"), source.get("name")
    if "catalog_registry" in wanted:
        # An empty name stands for every catalog in the namespace.
        unread = [{"namespace": variable("catalog_registry_namespace"), "name": ""}]
        for catalog in results["catalog_registry"].get("catalogs") or unread:
            yield "operators.coreos.com", "catalogsources", catalog.get("namespace"), catalog.get("name")
    if "target_config" in wanted:
        namespace = variable("target_config_namespace")
        for configmap in mappings_in(variable("target_config_configmaps")):
            yield "", "configmaps", namespace, configmap.get("name")


def summarize_site(
    results: Mapping[str, Mapping[str, Obj]],
    *,
    check_mode: bool,
    fleet: bool = False,
    not_run: Sequence[str] = (),
) -> Summary:
    """`results` are those of each host's roles."""
    hosts = {host: summarize_host(roles, check_mode) for host, roles in results.items()}
    summary = summarize(hosts, "ROLE", fleet=fleet, not_run=not_run)
    changed = any(result["changed"] for roles in results.values() for result in roles.values())
    return summary._replace(stats={**summary.stats, "changed": changed, "check_mode": check_mode})


def summarize_host(results: Mapping[str, Obj], check_mode: bool) -> HostSummary:
    rows: dict[str, Obj] = {
        role: {"result": _verdict(result, check_mode), **_counts(result)} for role, result in results.items()
    }
    failed = [role for role, result in results.items() if result.get("failed")]
    verdicts = [row["result"] for row in rows.values()] or ["ok"]
    return HostSummary(
        result=next(
            (word for word in ("failed", "changed", "would change", "ok") if word in verdicts), verdicts[0]
        ),
        counts={action: sum(row[action] for row in rows.values()) for action in ACTIONS},
        rows=rows,
        notes=[
            *(note for role, result in results.items() for note in _notes(role, result, check_mode)),
            *_status_note(results),
        ],
        servers=servers_of(results.values()),
        failure=f"Failed: {', '.join(failed)}." if failed else "",
    )


def _counts(result: Obj) -> dict[str, int]:
    """A failure that belongs to no object, such as a cluster that is down, counts as one."""
    counts = {action: result["summary"][action] for action in ACTIONS}
    return {**counts, FAILED: max(counts[FAILED], int(bool(result.get("failed"))))}


def _status_note(results: Mapping[str, Obj]) -> list[Note]:
    result = results.get(STATUS, {})
    states = [
        f"{entry['type']}={entry['status']}"
        + (" (held back by inertia)" if entry.get("reason") == Reason.WITHIN_INERTIA else "")
        for entry in result.get("conditions", [])
        if entry["type"] in ("Available", "Progressing", "Degraded", "Upgradeable")
    ]
    return [Note("", f"Status: {', '.join(states)}")] if states else []


def _verdict(result: Obj, check_mode: bool) -> str:
    if result.get("failed"):
        return "failed"
    if result["changed"]:
        return "would change" if check_mode else "changed"
    if result["summary"][SKIPPED] and not result["summary"][UNCHANGED]:
        return SKIPPED
    return str(result.get("management_state", "ok")).lower()


def _notes(role: str, result: Obj, check_mode: bool) -> list[Note]:
    about = "" if role == VARIABLES else role
    failures = result["msg"].split("\n") if result.get("failed") else []
    deleted, skipped = (
        [change for change in result["changes"] if change["action"] == action]
        for action in (DELETED, SKIPPED)
    )
    deletions = [
        Note(role, f"{'would delete' if check_mode else 'deleted'} {subject(change)}")
        for change in deleted[:_DELETIONS_SHOWN]
    ]
    skips = [
        Note(role, prefixed(f"skipped {subject(change)}", change.get("message", "")))
        for change in skipped[:_SKIPS_SHOWN]
    ]
    return [
        *(Note(about, line, WHOLE_FAILURE) for line in failures),
        *first_notes(f"{role}: {DELETED}", deletions, result["summary"][DELETED]),
        *first_notes(f"{role}: {SKIPPED}", skips, result["summary"][SKIPPED]),
    ]
