"""The steps of the playbook site before and after its roles."""

from __future__ import annotations

from ansible.plugins.action import ActionBase

from ..module_utils.kube.errors import Failure
from ..module_utils.kube.resources import Obj
from ..plugin_utils.site.results import role_results
from ..plugin_utils.site.summary import summarize_site
from ..plugin_utils.site.variables import vetted_roles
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
            return {"changed": False, "roles": vetted_roles(variables)}
        except Failure as failure:
            return {"changed": False, "failed": True, "msg": failure.message}
