from __future__ import annotations

from ..module_utils._kube.resources import Obj
from ..modules.cluster_operator_status import ENTRY
from ..plugin_utils._action import ReconcileAction
from ..plugin_utils._site import role_results, with_other_roles
from ..plugin_utils._variables import TaskVariables


class ActionModule(ReconcileAction):
    entry = ENTRY

    def module_arguments(self, variables: TaskVariables) -> Obj:
        arguments = super().module_arguments(variables)
        if "_site_role" not in variables:
            return arguments
        # The playbook site is running this role.
        arguments.setdefault("observed_at", str(variables.raw["_site"]["started"]))
        return with_other_roles(arguments, variables, role_results(variables))
