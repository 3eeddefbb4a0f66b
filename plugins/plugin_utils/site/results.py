"""What each role came to, whether its module returned a result or it died before that."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils.engine.change import ACTIONS
from ...module_utils.engine.conditions import condition
from ...module_utils.kube.resources import Obj

# The condition that each module sets when it fails.
DEGRADED = {
    "resource_sync": "ResourceSyncControllerDegraded",
    "catalog_registry": "CatalogRegistryDegraded",
    "target_config": "TargetConfigControllerDegraded",
    "cluster_operator_status": "ClusterOperatorStatusDegraded",
}
_MAX_CAUSE = 1000


def template_trouble(error: str) -> str:
    """Ansible's own words may quote a variable, credentials and all, so only the name of an undefined one is passed on."""
    undefined = re.search(r"'\w+' is undefined|has no attribute '\w+'", error)
    return f"{undefined[0]}." if undefined else "a template in it fails; print it with ansible.builtin.debug to see why."


def cause_of_death(failed_action: str, message: str) -> str:
    if failed_action == "ansible.builtin.fail":
        return message[:_MAX_CAUSE]
    if "is undefined" in message:
        return f"A variable is required: {template_trouble(message)}"
    return "The role failed before its module gave a result; see that task in the log."


def result_of_death(role: str, cause: str) -> Obj:
    conditions = [condition(DEGRADED[role], True, "RoleFailed", cause)]
    if role == "catalog_registry":
        # With no input at all, Available would be true and the new version would be published.
        conditions.append({"type": "CatalogRegistryAvailable", "status": "Unknown", "reason": "NotChecked"})
    return {
        "changed": False,
        "failed": True,
        "reason": "RoleFailed",
        "msg": cause,
        "summary": dict.fromkeys(ACTIONS, 0),
        "changes": [],
        "conditions": conditions,
    }


def subject(entry: Mapping[str, Any]) -> str:
    """Names an object of a result, as the modules' own messages do."""
    location = "/".join(filter(None, (entry.get("namespace"), entry.get("name"))))
    return " ".join(filter(None, (entry.get("kind"), location, entry.get("cluster") and f"in cluster {entry['cluster']}")))
