"""The steps of the playbooks site and audit. They read the roles' results as they are: Jinja would walk every entry again."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils.kube.errors import Failure, InvalidInput
from ..module_utils.kube.resources import Obj
from ..plugin_utils.in_process import plain, variable_value
from ..plugin_utils.site.audit import STATUS, can_predict_status, checks_of, summarize_audit
from ..plugin_utils.site.page import render_page
from ..plugin_utils.site.related import related_objects
from ..plugin_utils.site.results import cause_of_death, result_of_death, template_trouble
from ..plugin_utils.site.summary import summarize_site
from ..plugin_utils.site.variables import declared_roles, misspellings, role_variables


class ActionModule(ActionBase):
    """Each step but the last returns the state of the run, which the playbook keeps in `_site` for the next."""

    _VALID_ARGS = frozenset({"step"})
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Obj | None = None) -> Obj:
        super().run(tmp, task_vars)
        self._variables: Mapping[str, Any] = task_vars or {}
        steps = {
            "plan": self._plan,
            "note_failure": self._note_failure,
            "measure": self._measure,
            "end_site": self._end_site,
            "end_audit": self._end_audit,
        }
        try:
            return {"changed": False, **steps[self._task.args["step"]]()}
        except Failure as failure:
            return {"changed": False, "failed": True, "msg": failure.message}

    def _plan(self) -> Obj:
        by_role = role_variables()
        if complaints := misspellings(self._variables, by_role):
            raise Failure("InvalidInput", " ".join(complaints))
        roles = declared_roles(self._variables, by_role)
        if not roles:
            advice = "Pass a file that sets resource_sync_rules or another role's variables, as in -e @cluster.yml."
            raise Failure("InvalidInput", f"Nothing is declared. {advice}")
        if trouble := self._first_trouble(["reconcile_kube_base_dir", "reconcile_kube_report"]):
            raise Failure("InvalidInput", trouble)
        # The status may draw on the others' results, so its variables have to wait.
        return self._vetted({"roles": roles, "deaths": {}, "accepted": []}, [role for role in roles if role != STATUS])

    def _vetted(self, state: Obj, roles: list[str]) -> Obj:
        """A role would take a variable that cannot be worked out for one that is not set, so such a role must not start."""
        for role in roles:
            if trouble := self._first_trouble(role_variables()[role]):
                state["deaths"][role] = trouble
        return {**state, "runnable": [role for role in roles if role not in state["deaths"]]}

    def _first_trouble(self, names: list[str]) -> str:
        for name in names:
            try:
                self._templated(name)
            except AnsibleError as error:
                return f"{name}: {template_trouble(str(error))}"
        return ""

    def _note_failure(self) -> Obj:
        state, failed = self._state(), self._variables["ansible_failed_result"]
        if "summary" not in failed:
            action = self._variables["ansible_failed_task"]["action"]
            state["deaths"][str(self._value("_site_role"))] = cause_of_death(action, str(failed.get("msg")))
        return state

    def _measure(self) -> Obj:
        results = self._results(with_status=False)
        status = {
            "conditions": [entry for result in results.values() for entry in result["conditions"]],
            "related_objects": related_objects(self._value, results),
        }
        accepted = [role for role, result in results.items() if result.get("reason") not in ("RoleFailed", "InvalidInput")]
        state = self._state()
        state = self._vetted(state, [role for role in state["roles"] if role == STATUS])
        return {**state, "status": status, "predictable": can_predict_status(results), "accepted": accepted}

    def _end_site(self) -> Obj:
        return summarize_site(self._results(with_status=True), check_mode=bool(self._task.check_mode))._asdict()

    def _end_audit(self) -> Obj:
        copies, catalogs, etcd = (self._registered(f"_site_{name}") for name in ("copies", "catalogs", "etcd"))
        results = self._results(with_status=can_predict_status(self._results(with_status=False)))
        checks = checks_of(self._state()["roles"], results, catalogs, etcd)
        summary = summarize_audit(checks)
        # The play always runs in check mode. This variable says whether --check was given as well.
        if self._value("reconcile_kube_report") and not self._variables["ansible_check_mode"]:
            try:
                note = f"Report: {self._write_report(render_page(checks, summary, copies=copies, catalogs=catalogs, etcd=etcd))}"
            except Failure as failure:
                note, summary = failure.message, summary._replace(failure=f"{summary.failure} {failure.message}".strip())
            summary.table.append(note)
        return summary._asdict()

    def _write_report(self, page: str) -> Path:
        base, name = (Path(str(self._value(f"reconcile_kube_{key}") or "")).expanduser() for key in ("base_dir", "report"))
        path = (base / name).absolute()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise InvalidInput("reconcile_kube_report", f"cannot write {path}: {error.strerror}.") from None
        return path

    def _state(self) -> Obj:
        return plain({key: self._variables["_site"][key] for key in ("roles", "runnable", "deaths", "accepted")})

    def _results(self, *, with_status: bool) -> dict[str, Obj]:
        state = self._state()
        deaths = {role: result_of_death(role, cause) for role, cause in state["deaths"].items()}
        roles = [role for role in state["roles"] if with_status or role != STATUS]
        return {role: deaths.get(role) or self._registered(f"{role}_result") for role in roles}

    def _registered(self, name: str) -> Obj:
        result = self._variables.get(name) or {}
        return {} if result.get("skipped") else plain(result)

    def _value(self, name: str) -> Any:
        """None where a variable is not set, or cannot be worked out."""
        try:
            return self._templated(name)
        except AnsibleError:
            return None

    def _templated(self, name: str) -> Any:
        return variable_value(self._templar, self._variables, name)
