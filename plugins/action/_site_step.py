"""The first step of both playbooks, and the last of site."""

from __future__ import annotations

from typing import ClassVar

from ..module_utils.kube.errors import Failure
from ..module_utils.kube.resources import Obj
from ..plugin_utils.site.results import role_results
from ..plugin_utils.site.step import StepAction
from ..plugin_utils.site.summary import summarize_site
from ..plugin_utils.site.variables import ROLES, declared_roles, misspellings, role_variables, strays
from ..plugin_utils.task_variables import TaskVariables


def _refuse_tags(variables: TaskVariables) -> Obj:
    """Ansible would run nothing, or a role that the user meant to skip, and report success."""
    if tags := sorted({*variables.get("ansible_run_tags"), *variables.get("ansible_skip_tags")}.intersection(ROLES)):
        raise Failure("InvalidInput", f"{tags[0]} is not a tag here. A role runs if the file sets any of its variables.")
    return {}


def _plan(variables: TaskVariables) -> Obj:
    _refuse_tags(variables)
    by_role = role_variables()
    if complaints := misspellings(variables, by_role) or strays(variables):
        raise Failure("InvalidInput", " ".join(complaints))
    roles = declared_roles(variables, by_role)
    if not roles:
        advice = "Pass a file that sets resource_sync_rules or another role's variables, as in -e @cluster.yml."
        raise Failure("InvalidInput", f"Nothing is declared. {advice}")
    for setting in ("reconcile_kube_base_dir", "reconcile_kube_report"):
        variables.get(setting)  # A template that fails ends the run here, before any request.
    return {"roles": roles}


def _end(variables: TaskVariables) -> Obj:
    summary = summarize_site(role_results(variables), check_mode=variables.get("ansible_check_mode"))
    return summary.as_result("reconcile_kube_site")


class ActionModule(StepAction):
    steps: ClassVar = {"tags": _refuse_tags, "plan": _plan, "end": _end}
