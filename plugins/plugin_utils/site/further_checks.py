"""What an audit asks besides the roles' own predictions."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...module_utils.kube.resources import Obj
from ..task_variables import TaskVariables
from .findings import is_refusal
from .results import ROLE_FAILED, STATUS

# The module, the role whose variables it takes, and the options that it takes no matter what.
INFO_CHECKS: dict[str, tuple[str, str, Obj]] = {
    "catalogs": ("catalog_registry_info", "catalog_registry", {}),
    "etcd": ("etcd_quorum_info", "target_config", {}),
    "copies": ("resource_sync_info", "resource_sync", {"prune": False}),
}


def certain_checks(roles: Collection[str], variables: TaskVariables) -> list[str]:
    """Those that need not wait for the roles' results."""
    wanted = {
        "catalogs": "catalog_registry" in roles and str(variables.readable("catalog_registry_state")).lower() != "absent",
        "etcd": "target_config" in roles and variables.readable("target_config_etcd") is not None,
    }
    return [name for name, needed in wanted.items() if needed]


def further_checks(
    roles: Collection[str], results: Mapping[str, Obj], variables: TaskVariables, *, for_report: bool
) -> list[str]:
    """All that have something to find out, given the results of the roles before the status."""
    # A role that refused its variables has said all there is to say.
    accepted = {role: result for role, result in results.items() if result.get("reason") not in (ROLE_FAILED, "InvalidInput")}
    sync, target = accepted.get("resource_sync"), accepted.get("target_config", {})
    wanted = {
        STATUS: STATUS in roles and _can_predict_status(results),
        "etcd": target.get("quorum", {}).get("reason", "NotAsked") not in ("GateOff", "NotAsked"),
        "copies": for_report and sync and sync["summary"]["unchanged"] and "resource_sync_rules" in variables,
    }
    return list(dict.fromkeys([*certain_checks(accepted, variables), *(name for name, needed in wanted.items() if needed)]))


def _can_predict_status(results: Mapping[str, Obj]) -> bool:
    """A refusal that only the auditor meets, of the API or of etcd, would pass for a fault that the status fails to report."""
    entries = (entry for result in results.values() for entry in (result, *result["changes"]))
    return not any(is_refusal(entry) or entry.get("reason") == "QuorumUnsafe" for entry in entries)
