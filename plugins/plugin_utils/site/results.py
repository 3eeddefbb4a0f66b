"""What each role came to, whether its module returned a result or it died before that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from ...module_utils._runner import refuse
from ...module_utils.kube.errors import Failure
from ...module_utils.kube.resources import Obj
from ..task_variables import TaskVariables

STATUS = "cluster_operator_status"
ROLE_FAILED = "RoleFailed"


def role_results(variables: TaskVariables) -> dict[str, Obj]:
    """The result of each role that site's plan named. A role that has not run counts as dead."""
    return {role: role_result(role, variables.registered(f"{role}_result")) for role in variables.registered("_site")["roles"]}


def role_result(role: str, result: Obj) -> Obj:
    if "summary" in result:
        return result
    # Ansible's own words may quote a variable, credentials and all, so they are not passed on.
    failure = Failure(ROLE_FAILED, "The role failed before its module gave a result; site shows why in that role's task.")
    return refuse(entry_of(role), failure)


def entry_of(module: str) -> Any:
    return import_module(f"...modules.{module}", __package__).ENTRY


def servers_of(results: Iterable[Obj]) -> list[str]:
    return sorted({result["server"] for result in results if result.get("server")})


def subject(entry: Mapping[str, Any]) -> str:
    """Names an object of a result, as the modules' own messages do."""
    location = "/".join(filter(None, (entry.get("namespace"), entry.get("name"))))
    return " ".join(filter(None, (entry.get("kind"), location, entry.get("cluster") and f"in cluster {entry['cluster']}")))
