"""Which checks an audit runs besides the roles' own modules."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...module_utils._etcd.openshift import ETCD_NAMESPACE
from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import Obj
from ...module_utils._runner import validate
from .._roles import AUDIT_SKIP, ROLES, STATUS, is_absent, says_absent
from .._variables import TaskVariables
from .findings import is_forbidden

# The module, the role whose variables it takes, and the options that the audit sets itself.
INFO_CHECKS: dict[str, tuple[str, str, Obj]] = {
    "catalogs": ("catalog_registry_info", "catalog_registry", {}),
    "etcd": ("etcd_quorum_info", "target_config", {}),
    "copies": ("resource_sync_info", "resource_sync", {"prune": False}),
}


def skipped_checks(variables: TaskVariables) -> list[str]:
    """The checks that the audit is to leave out."""
    option = {"type": "list", "elements": "str", "choices": [*ROLES, "etcd"]}
    return validate({AUDIT_SKIP: option}, {AUDIT_SKIP: variables.get(AUDIT_SKIP)})[AUDIT_SKIP] or []


def independent_checks(roles: Collection[str], variables: TaskVariables, skip: Collection[str]) -> list[str]:
    """The checks that need not wait for the results of `roles`, the roles that run."""
    names_etcd = variables.readable("target_config_etcd") is not None
    wanted = {
        "catalogs": "catalog_registry" in roles and not is_absent("catalog_registry", variables),
        "etcd": (names_etcd or _gate_is_on(variables))
        if "target_config" in skip
        else names_etcd and "target_config" in roles,
    }
    return [name for name, needed in wanted.items() if needed and name not in skip]


def further_checks(
    roles: Collection[str],
    results: Mapping[str, Obj],
    variables: TaskVariables,
    skip: Collection[str],
    *,
    for_report: bool,
) -> list[str]:
    """All checks that are worth running, given the results of the roles other than the status."""
    # If a role refused its variables, its _info module would only repeat the error.
    accepted = {
        role: result
        for role, result in results.items()
        if result.get("reason") not in (Reason.ROLE_FAILED, Reason.INVALID_INPUT)
    }
    sync, target = accepted.get("resource_sync"), accepted.get("target_config", {})
    wanted = {
        STATUS: STATUS in roles and (is_absent(STATUS, variables) or _can_predict_status(roles, results)),
        "etcd": target.get("quorum", {}).get("reason", Reason.NOT_ASKED)
        not in (Reason.GATE_OFF, Reason.NOT_ASKED),
        "copies": for_report and sync and sync["summary"]["unchanged"] and "resource_sync_rules" in variables,
    }
    further = (name for name, needed in wanted.items() if needed and name not in skip)
    return list(dict.fromkeys([*independent_checks(accepted, variables, skip), *further]))


def declares_removal(role: str, variables: TaskVariables) -> bool:
    rules = variables.readable("resource_sync_rules") if role == "resource_sync" else None
    states = (
        [rule.get("state") for rule in rules if isinstance(rule, dict)] if isinstance(rules, list) else []
    )
    return is_absent(role, variables) or any(map(says_absent, states))


def _gate_is_on(variables: TaskVariables) -> bool:
    """Judges by the variables alone, for an audit that skips target_config."""
    mode = str(variables.readable("target_config_quorum_gate")).strip().lower()
    return mode == "always" or (
        mode != "never" and variables.readable("target_config_namespace") == ETCD_NAMESPACE
    )


def _can_predict_status(roles: Collection[str], results: Mapping[str, Obj]) -> bool:
    """False if the auditor was denied access, which would look like a fault that the status omits."""
    if any(role not in results for role in roles if role != STATUS):
        return False
    entries = (entry for result in results.values() for entry in (result, *result["changes"]))
    return not any(is_forbidden(entry) or entry.get("reason") == Reason.QUORUM_UNSAFE for entry in entries)
