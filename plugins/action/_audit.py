"""The audit of one host. It is one task, so that its checks run in parallel."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial
from typing import Callable

from ansible.utils.display import Display

from ..module_utils._engine.parallel import parallel
from ..module_utils._etcd.openshift import ETCD_NAMESPACE
from ..module_utils._kube.errors import Failure
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj
from ..module_utils._runner import refuse, validate
from ..plugin_utils._action import ModuleRunner
from ..plugin_utils._audit.ending import save_audit
from ..plugin_utils._audit.findings import FAILED, Audit, Check, checks_of, is_forbidden, synced_by_source
from ..plugin_utils._audit.report import is_page, report_paths
from ..plugin_utils._roles import AUDIT_SKIP, ROLES, STATUS, entry_of, role_arguments, says_absent
from ..plugin_utils._site import VARIABLES, plan_of, role_result, with_other_roles
from ..plugin_utils._summary import servers_of
from ..plugin_utils._variables import TaskVariables, mappings_in
from ..plugin_utils._workers import work_ahead

# The module, the role whose variables it takes, and the options that the audit sets itself.
_INFO_CHECKS: dict[str, tuple[str, str, Obj]] = {
    "catalogs": ("catalog_registry_info", "catalog_registry", {}),
    "etcd": ("etcd_quorum_info", "target_config", {}),
    "copies": ("resource_sync_info", "resource_sync", {"prune": False}),
}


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
            roles, skip = plan_of(variables)["roles"], _skipped_checks(variables)
            paths, error = report_paths(variables)
            if error:
                raise error
        except Failure as failure:
            refused = Audit([Check.of(VARIABLES, FAILED, failure.reason, failure.message)])
            return {"changed": False, "findings_file": save_audit(refused)}
        found = self._run_checks(roles, skip, variables, for_report=any(map(is_page, paths)))

        results = {role: found[role] for role in roles if role in found}
        copies, catalogs, etcd = (found.get(name, {}) for name in ("copies", "catalogs", "etcd"))
        removing = [role for role in results if _declares_removal(role, variables)]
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
        queue(*_independent_checks(before_status, variables, skip))
        run_queued()
        wanted = _further_checks(
            roles, {role: found[role] for role in before_status}, variables, skip, for_report=for_report
        )
        queue(*wanted)
        run_queued()
        return {name: found[name] for name in (*before_status, *wanted)}

    def _call(self, name: str, variables: TaskVariables, found: Mapping[str, Obj]) -> Callable[[], Obj]:
        module, role, fixed = _INFO_CHECKS.get(name, (name, name, {}))
        entry = entry_of(module)
        try:
            arguments = {**role_arguments(role, variables, module), **fixed}
            if name == STATUS:
                others = {other: result for other, result in found.items() if other not in _INFO_CHECKS}
                arguments = with_other_roles(arguments, variables, others)
            return self.module_call(f"reconcile.kube.{module}", entry, arguments, variables)
        except Failure as failure:
            return partial(refuse, entry, failure)


def _skipped_checks(variables: TaskVariables) -> list[str]:
    """The checks that the audit is to leave out."""
    option = {"type": "list", "elements": "str", "choices": [*ROLES, "etcd"]}
    return validate({AUDIT_SKIP: option}, {AUDIT_SKIP: variables.get(AUDIT_SKIP)})[AUDIT_SKIP] or []


def _independent_checks(roles: Collection[str], variables: TaskVariables, skip: Collection[str]) -> list[str]:
    """The checks that need not wait for the results of `roles`, the roles that run."""
    names_etcd = variables.readable("target_config_etcd") is not None
    wanted = {
        "catalogs": "catalog_registry" in roles and not _is_absent("catalog_registry", variables),
        "etcd": (names_etcd or _gate_is_on(variables))
        if "target_config" in skip
        else names_etcd and "target_config" in roles,
    }
    return [name for name, needed in wanted.items() if needed and name not in skip]


def _further_checks(
    roles: Collection[str],
    results: Mapping[str, Obj],
    variables: TaskVariables,
    skip: Collection[str],
    *,
    for_report: bool,
) -> list[str]:
    """All checks that are worth running, given the results of the roles other than the status."""
    # If a role refused its variables, its _info module would only repeat the error.
    accepted = {
        role: result
        for role, result in results.items()
        if result.get("reason") not in (Reason.ROLE_FAILED, Reason.INVALID_INPUT)
    }
    sync, target = accepted.get("resource_sync"), accepted.get("target_config", {})
    wanted = {
        STATUS: STATUS in roles and (_is_absent(STATUS, variables) or _can_predict_status(roles, results)),
        "etcd": target.get("quorum", {}).get("reason", Reason.NOT_ASKED)
        not in (Reason.GATE_OFF, Reason.NOT_ASKED),
        "copies": for_report and sync and sync["summary"]["unchanged"] and "resource_sync_rules" in variables,
    }
    further = (name for name, needed in wanted.items() if needed and name not in skip)
    return list(dict.fromkeys([*_independent_checks(accepted, variables, skip), *further]))


def _declares_removal(role: str, variables: TaskVariables) -> bool:
    rules = variables.readable("resource_sync_rules") if role == "resource_sync" else None
    return _is_absent(role, variables) or any(says_absent(rule.get("state")) for rule in mappings_in(rules))


def _gate_is_on(variables: TaskVariables) -> bool:
    """Judges by the variables alone, for an audit that skips target_config."""
    mode = str(variables.readable("target_config_quorum_gate")).strip().lower()
    return mode == "always" or (
        mode != "never" and variables.readable("target_config_namespace") == ETCD_NAMESPACE
    )


def _can_predict_status(roles: Collection[str], results: Mapping[str, Obj]) -> bool:
    """False if the auditor was denied access, which would look like a fault that the status omits."""
    if any(role not in results for role in roles if role != STATUS):
        return False
    entries = (entry for result in results.values() for entry in (result, *result["changes"]))
    return not any(is_forbidden(entry) or entry.get("reason") == Reason.QUORUM_UNSAFE for entry in entries)


def _is_absent(role: str, variables: TaskVariables) -> bool:
    return says_absent(variables.readable(f"{role}_state"))
