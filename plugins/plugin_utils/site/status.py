"""What the playbooks add to the status role's variables. A playbook cannot add to a variable that was set with -e."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils.kube.resources import Obj
from ..task_variables import TaskVariables
from .related import related_objects
from .results import STATUS, entry_of


def with_other_roles(arguments: Obj, variables: TaskVariables, results: Mapping[str, Obj]) -> Obj:
    """The module's arguments, with the other roles' conditions and, unless some are given, their related objects."""
    others, given = {role: results[role] for role in results if role != STATUS}, arguments.get("conditions") or []
    added = {} if "related_objects" in arguments else {"related_objects": related_objects(variables.readable, others)}
    if isinstance(given, list):  # The module refuses anything else.
        added["conditions"] = [*given, *(entry for role, result in others.items() for entry in _conditions(role, result))]
    return {**arguments, **added}


def _conditions(role: str, result: Obj) -> list[Obj]:
    """A role whose operator resource is unmanaged has checked nothing, which must not pass for health."""
    if state := result.get("management_state"):
        type_, _reason = entry_of(role).degraded
        return [{"type": type_, "status": "Unknown", "reason": state, "message": result["msg"]}]
    return result["conditions"]
