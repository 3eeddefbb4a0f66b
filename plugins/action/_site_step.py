"""The steps of the playbook site before and after its roles."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timezone

from ..module_utils._kube.errors import Failure
from ..module_utils._kube.resources import Obj
from ..plugin_utils._ansible_compat import Action
from ..plugin_utils._roles import STATUS, roles_to_run
from ..plugin_utils._site import role_results, summarize_site
from ..plugin_utils._variables import TaskVariables

_OBJECT_LISTS = (
    "resource_sync_rules",
    "catalog_registry_definition",
    "catalog_registry_name",
    "catalog_registry_label_selector",
    "target_config_configmaps",
)


class ActionModule(Action):
    def perform(self, task_vars: Obj) -> Obj:
        variables = TaskVariables(self.templar, task_vars)
        if self.task.args["step"] == "end":
            summary = summarize_site(role_results(variables), check_mode=variables.get("ansible_check_mode"))
            return {"changed": False, **summary.as_result("reconcile_kube_site")}
        try:
            roles = roles_to_run(variables, self.decrypt)
        except Failure as failure:
            return {"changed": False, "failed": True, "msg": failure.message}
        result = {"changed": False, "roles": roles, "started": datetime.now(timezone.utc).isoformat()}
        if STATUS in roles and _replaces_declared_objects(
            variables.registered("_awx_inputs").get("from_survey", ())
        ):
            warning = (
                "The survey's answers replace what the file declares, "
                "so this job leaves the ClusterOperator as it is."
            )
            result.update(roles=[role for role in roles if role != STATUS], warnings=[warning])
        return result


def _replaces_declared_objects(from_survey: Collection[str]) -> bool:
    """Whether an AWX survey replaces the file's objects. The job then says nothing about their health."""
    asks_for_status = any(name.startswith("cluster_operator_status_") for name in from_survey)
    return not asks_for_status and any(name in from_survey for name in _OBJECT_LISTS)
