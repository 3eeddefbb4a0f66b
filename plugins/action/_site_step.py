"""The steps of the playbook site before and after its roles."""

from __future__ import annotations

from ansible.plugins.action import ActionBase

from ..module_utils.kube.errors import Failure
from ..module_utils.kube.resources import Obj
from ..module_utils.status.ordering import precise_now
from ..plugin_utils.site.results import STATUS, role_results
from ..plugin_utils.site.summary import summarize_site
from ..plugin_utils.site.variable_files import refuse_duplicate_keys
from ..plugin_utils.site.variables import replaces_declared_objects, vetted_roles
from ..plugin_utils.task_variables import TaskVariables


class ActionModule(ActionBase):
    """It reads the roles' results from the variables as they stand: Jinja would walk every entry again."""

    _VALID_ARGS = frozenset({"step"})
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Obj | None = None) -> Obj:
        super().run(tmp, task_vars)
        variables = TaskVariables(self._templar, task_vars or {})
        if self._task.args["step"] == "end":
            summary = summarize_site(role_results(variables), check_mode=variables.get("ansible_check_mode"))
            return {"changed": False, **summary.as_result("reconcile_kube_site")}
        try:
            refuse_duplicate_keys(self._loader)
            roles = vetted_roles(variables)
        except Failure as failure:
            return {"changed": False, "failed": True, "msg": failure.message}
        result = {"changed": False, "roles": roles, "started": precise_now().isoformat()}
        if STATUS in roles and replaces_declared_objects(variables.registered("_awx_inputs").get("from_survey", ())):
            warning = "The survey's answers replace what the file declares, so this job leaves the ClusterOperator as it is."
            result.update(roles=[role for role in roles if role != STATUS], warnings=[warning])
        return result
