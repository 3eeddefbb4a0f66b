"""What the playbooks add to the status role's variables. A playbook cannot add to a variable that was set with -e."""

from __future__ import annotations

from typing import Any

from ...module_utils.kube.errors import InvalidInput
from ...module_utils.kube.resources import Obj
from ..task_variables import TaskVariables
from .related import related_objects
from .results import role_results, without_status


def with_other_roles(arguments: Obj, variables: TaskVariables) -> Obj:
    """The module's arguments, with the other roles' conditions and, unless some are given, their related objects."""

    def readable(name: str) -> Any:
        try:
            return variables.get(name)
        except InvalidInput:  # Its own role has reported that.
            return None

    results, given = without_status(role_results(variables)), arguments.get("conditions") or []
    added = {} if "related_objects" in arguments else {"related_objects": related_objects(readable, results)}
    if isinstance(given, list):  # The module refuses anything else.
        added["conditions"] = [*given, *(entry for result in results.values() for entry in result["conditions"])]
    return {**arguments, **added}
