from __future__ import annotations

from ..module_utils.kube.resources import Obj
from ..modules.cluster_operator_status import ENTRY
from ..plugin_utils.action import ReconcileAction
from ..plugin_utils.task_variables import TaskVariables


class ActionModule(ReconcileAction):
    entry = ENTRY

    def module_arguments(self, variables: TaskVariables) -> Obj:
        arguments = super().module_arguments(variables)
        if "_site_role" not in variables:
            return arguments
        # Only the playbook site needs these.
        from ..plugin_utils.site.results import role_results
        from ..plugin_utils.site.status import with_other_roles

        arguments.setdefault("observed_at", variables.registered("_site")["started"])
        return with_other_roles(arguments, variables, role_results(variables))
