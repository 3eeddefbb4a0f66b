"""What the playbook site does with its roles' results: it hands them to the status role, and sums them up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Callable

from ..module_utils._engine.change import ACTIONS, SKIPPED, UNCHANGED
from ..module_utils._kube.errors import Failure
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj
from ..module_utils._runner import refuse
from ..module_utils._status.spec import MAX_RELATED_OBJECTS
from ._roles import STATUS, entry_of, says_absent
from ._summary import Summary, first_lines, one_line, server_lines, servers_of, subject, table
from ._variables import TaskVariables

_RelatedObject = tuple[str, str, Any, Any]  # Group, resource, namespace and name.
_MAX_NAME = 253
_LINES_PER_ROLE = 4


def role_results(variables: TaskVariables) -> dict[str, Obj]:
    """The result of each role that site's plan named. A role that left no result counts as failed."""
    return {
        role: role_result(role, variables.registered(f"{role}_result"))
        for role in variables.registered("_site")["roles"]
    }


def role_result(role: str, result: Obj) -> Obj:
    if "summary" in result:
        return result
    # Ansible's own message is not passed on, because it may quote a variable that holds a credential.
    failure = Failure(
        Reason.ROLE_FAILED,
        "The role failed before its module gave a result; site shows why in that role's task.",
    )
    return refuse(entry_of(role), failure)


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
        for rule in _mappings(variable("resource_sync_rules")):
            resource = {"secret": "secrets", "configmap": "configmaps"}.get(str(rule.get("kind")).lower())
            for source in _mappings([rule.get("source")]):
                if resource and not source.get("cluster"):
                    yield "", resource, source.get("namespace"), source.get("name")
    if "catalog_registry" in wanted:
        # An empty name stands for every catalog in the namespace.
        unread = [{"namespace": variable("catalog_registry_namespace"), "name": ""}]
        for catalog in results["catalog_registry"].get("catalogs") or unread:
            yield "operators.coreos.com", "catalogsources", catalog.get("namespace"), catalog.get("name")
    if "target_config" in wanted:
        namespace = variable("target_config_namespace")
        for configmap in _mappings(variable("target_config_configmaps")):
            yield "", "configmaps", namespace, configmap.get("name")


def _mappings(value: Any) -> list[Obj]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def summarize_site(results: Mapping[str, Obj], *, check_mode: bool) -> Summary:
    roles = {
        role: {
            "result": _verdict(result, check_mode),
            **{action: result["summary"][action] for action in ACTIONS},
        }
        for role, result in results.items()
    }
    lines = table(
        ["ROLE", "RESULT", *map(str.upper, ACTIONS)], [[role, *row.values()] for role, row in roles.items()]
    )
    notes = [line for role, result in results.items() for line in _notes(role, result)] + _status_line(
        results
    )
    notes += server_lines(servers_of(results.values()))
    failed = [role for role, result in results.items() if result.get("failed")]
    stats = {
        "ok": not failed,
        "changed": any(result["changed"] for result in results.values()),
        "check_mode": check_mode,
        **{action: sum(row[action] for row in roles.values()) for action in ACTIONS},
        "roles": roles,
    }
    return Summary(
        [*lines, "", *notes] if notes else lines, stats, f"Failed: {', '.join(failed)}." if failed else ""
    )


def _status_line(results: Mapping[str, Obj]) -> list[str]:
    result = results.get(STATUS, {})
    states = [
        f"{entry['type']}={entry['status']}"
        + (" (held back by inertia)" if entry.get("reason") == Reason.WITHIN_INERTIA else "")
        for entry in result.get("conditions", [])
        if entry["type"] in ("Available", "Progressing", "Degraded", "Upgradeable")
    ]
    return [one_line(f"Status: {', '.join(states)}")] if states else []


def _verdict(result: Obj, check_mode: bool) -> str:
    if result.get("failed"):
        return "failed"
    if result["changed"]:
        return "would change" if check_mode else "changed"
    if result["summary"][SKIPPED] and not result["summary"][UNCHANGED]:
        return SKIPPED
    return str(result.get("management_state", "ok")).lower()


def _notes(role: str, result: Obj) -> list[str]:
    if result.get("failed"):
        return first_lines([f"{role}: {line}" for line in result["msg"].split("\n")], _LINES_PER_ROLE)
    skipped = [change for change in result["changes"] if change["action"] == SKIPPED]
    texts = [
        f"{role}: skipped {subject(change)}: {change.get('message', '')}"
        for change in skipped[:_LINES_PER_ROLE]
    ]
    return first_lines(texts, _LINES_PER_ROLE, result["summary"][SKIPPED])
