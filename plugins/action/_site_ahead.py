"""Runs the roles of site on the hosts of a fleet, ahead of the roles' own tasks."""

from __future__ import annotations

from collections.abc import Iterator

from ..module_utils._kube.resources import Obj
from ..plugin_utils._action import ModuleRunner
from ..plugin_utils._roles import STATUS, entry_of, role_arguments
from ..plugin_utils._site import plan_of, with_other_roles
from ..plugin_utils._variables import TaskVariables
from ..plugin_utils._workers import work_ahead


class ActionModule(ModuleRunner):
    def run_modules(self, variables: TaskVariables) -> Obj:
        return work_ahead(self, variables, self._run_roles)

    def _run_roles(self, variables: TaskVariables) -> Iterator[tuple[str, Obj]]:
        results: dict[str, Obj] = {}
        for role in plan_of(variables)["roles"]:
            arguments = role_arguments(role, variables)
            if role == STATUS:
                arguments.setdefault("observed_at", str(variables.raw["_site"]["started"]))
                arguments = with_other_roles(arguments, variables, results)
            label = f"[{variables.raw['inventory_hostname']}] {role}"
            results[role] = self.module_call(label, entry_of(role), arguments, variables)()
            yield role, results[role]
            variables.register(f"{role}_result", results[role])
