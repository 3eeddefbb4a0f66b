"""What an audit asks besides the roles' own predictions."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...module_utils.kube.resources import Obj
from ...module_utils.target.openshift import ETCD_NAMESPACE
from ..task_variables import TaskVariables
from .findings import is_refusal
from .results import ROLE_FAILED, STATUS

# The module, the role whose variables it takes, and the options that it takes no matter what.
INFO_CHECKS: dict[str, tuple[str, str, Obj]] = {
    "catalogs": ("catalog_registry_info", "catalog_registry", {}),
    "etcd": ("etcd_quorum_info", "target_config", {}),
    "copies": ("resource_sync_info", "resource_sync", {"prune": False}),
}


def certain_checks(roles: Collection[str], variables: TaskVariables, skip: Collection[str]) -> list[str]:
    """Those that need not wait for the roles' results. `roles` are those that run."""
    names_etcd = variables.readable("target_config_etcd") is not None
    wanted = {
        "catalogs": "catalog_registry" in roles and not is_absent("catalog_registry", variables),
        "etcd": (names_etcd or _gate_is_on(variables)) if "target_config" in skip else names_etcd and "target_config" in roles,
    }
    return [name for name, needed in wanted.items() if needed and name not in skip]


def further_checks(
    roles: Collection[str], results: Mapping[str, Obj], variables: TaskVariables, skip: Collection[str], *, for_report: bool
) -> list[str]:
    """All that have something to find out, given the results of the roles before the status."""
    # A role that refused its variables has said all there is to say.
    accepted = {role: result for role, result in results.items() if result.get("reason") not in (ROLE_FAILED, "InvalidInput")}
    sync, target = accepted.get("resource_sync"), accepted.get("target_config", {})
    wanted = {
        STATUS: STATUS in roles and (is_absent(STATUS, variables) or _can_predict_status(roles, results)),
        "etcd": target.get("quorum", {}).get("reason", "NotAsked") not in ("GateOff", "NotAsked"),
        "copies": for_report and sync and sync["summary"]["unchanged"] and "resource_sync_rules" in variables,
    }
    further = (name for name, needed in wanted.items() if needed and name not in skip)
    return list(dict.fromkeys([*certain_checks(accepted, variables, skip), *further]))


def is_absent(role: str, variables: TaskVariables) -> bool:
    return _says_absent(variables.readable(f"{role}_state"))


def declares_removal(role: str, variables: TaskVariables) -> bool:
    rules = variables.readable("resource_sync_rules") if role == "resource_sync" else None
    states = [rule.get("state") for rule in rules if isinstance(rule, dict)] if isinstance(rules, list) else []
    return is_absent(role, variables) or any(map(_says_absent, states))


def _says_absent(state: object) -> bool:
    return str(state).strip().lower() == "absent"


def _gate_is_on(variables: TaskVariables) -> bool:
    """As far as the variables tell, for when target_config itself is left out."""
    mode = str(variables.readable("target_config_quorum_gate")).strip().lower()
    return mode == "always" or (mode != "never" and variables.readable("target_config_namespace") == ETCD_NAMESPACE)


def _can_predict_status(roles: Collection[str], results: Mapping[str, Obj]) -> bool:
    """A refusal that only the auditor meets, of the API or of etcd, would pass for a fault that the status fails to report."""
    if any(role not in results for role in roles if role != STATUS):
        return False
    entries = (entry for result in results.values() for entry in (result, *result["changes"]))
    return not any(is_refusal(entry) or entry.get("reason") == "QuorumUnsafe" for entry in entries)
