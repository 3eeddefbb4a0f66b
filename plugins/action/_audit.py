"""The audit of one host. It is one task, so that its checks run in parallel."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Callable

from ansible.utils.display import Display

from ..module_utils._engine.parallel import parallel
from ..module_utils._kube.errors import Failure
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj
from ..module_utils._runner import refuse
from ..plugin_utils._action import ModuleRunner
from ..plugin_utils._audit.ending import save_audit
from ..plugin_utils._audit.findings import Audit, checks_of, failed_audit, synced_by_source
from ..plugin_utils._audit.report import is_page, report_paths
from ..plugin_utils._audit.schedule import (
    INFO_CHECKS,
    declares_removal,
    further_checks,
    independent_checks,
    skipped_checks,
)
from ..plugin_utils._roles import STATUS, entry_of, role_arguments
from ..plugin_utils._site import VARIABLES, plan_of, role_result, with_other_roles
from ..plugin_utils._summary import servers_of
from ..plugin_utils._variables import TaskVariables
from ..plugin_utils._workers import work_ahead


class ActionModule(ModuleRunner):
    read_only = True

    def run_modules(self, variables: TaskVariables) -> Obj:
        if self.task.args.get("ahead"):
            return work_ahead(self, variables, lambda of_host: iter([("audit", self._audit(of_host))]))
        return variables.done_ahead().get("audit") or self._audit(variables)

    def _audit(self, variables: TaskVariables) -> Obj:
        try:
            if refusal := plan_of(variables).get("refusal"):
                raise Failure(Reason.INVALID_INPUT, refusal)
            roles, skip = plan_of(variables)["roles"], skipped_checks(variables)
            paths, error = report_paths(variables)
            if error:
                raise error
        except Failure as failure:
            refused = failed_audit(VARIABLES, failure.reason, failure.message)
            return {"changed": False, "findings_file": save_audit(refused)}
        found = self._run_checks(roles, skip, variables, for_report=any(map(is_page, paths)))

        results = {role: found[role] for role in roles if role in found}
        copies, catalogs, etcd = (found.get(name, {}) for name in ("copies", "catalogs", "etcd"))
        removing = [role for role in results if declares_removal(role, variables)]
        audit = Audit(
            checks_of(roles, results, catalogs, etcd, skip=skip, removing=removing),
            servers_of(found.values()),
            catalogs.get("catalogs", []),
            etcd,
            synced_by_source(copies),
        )
        lists = ("diff", "changes") if Display().verbosity else ("diff",)
        return {
            "findings_file": save_audit(audit),
            **{
                key: [entry for result in results.values() for entry in result.get(key) or []]
                for key in lists
            },
            "changed": any(result["changed"] for result in results.values()),
            "warnings": list(
                {warning: None for result in found.values() for warning in result.get("warnings") or []}
            ),
        }

    def _run_checks(
        self, roles: list[str], skip: list[str], variables: TaskVariables, *, for_report: bool
    ) -> dict[str, Obj]:
        """The result of each role's module in check mode, and of each further check that was needed."""
        found: dict[str, Obj] = {}
        queued: dict[str, Callable[[], Obj]] = {}
        before_status = [role for role in roles if role not in (STATUS, *skip)]

        def run_queued() -> None:
            workers = len(queued) if self.runs_in_process(variables) else 1
            for name, result in zip(queued, parallel(lambda call: call(), queued.values(), workers)):
                if name in roles:
                    found[name] = role_result(name, result)
                    variables.register(f"{name}_result", found[name])
                else:
                    found[name] = result
            queued.clear()

        def queue(*names: str) -> None:
            queued.update({name: self._call(name, variables, found) for name in names if name not in found})

        for role in before_status:
            if variables.has_template(f"{role}_"):  # It may refer to an earlier role's result.
                run_queued()
            queue(role)
        queue(*independent_checks(before_status, variables, skip))
        run_queued()
        wanted = further_checks(
            roles, {role: found[role] for role in before_status}, variables, skip, for_report=for_report
        )
        queue(*wanted)
        run_queued()
        return {name: found[name] for name in (*before_status, *wanted)}

    def _call(self, name: str, variables: TaskVariables, found: Mapping[str, Obj]) -> Callable[[], Obj]:
        module, role, fixed = INFO_CHECKS.get(name, (name, name, {}))
        entry = entry_of(module)
        try:
            arguments = {**role_arguments(role, variables, module), **fixed}
            if name == STATUS:
                others = {other: result for other, result in found.items() if other not in INFO_CHECKS}
                arguments = with_other_roles(arguments, variables, others)
            return self.module_call(f"reconcile.kube.{module}", entry, arguments, variables)
        except Failure as failure:
            return partial(refuse, entry, failure)
