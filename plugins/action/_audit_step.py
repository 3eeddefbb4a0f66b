"""The steps that only the playbook audit takes."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from ..module_utils.kube.errors import Failure, InvalidInput
from ..module_utils.kube.resources import Obj
from ..plugin_utils.site.audit import can_predict_status, checks_of, summarize_audit
from ..plugin_utils.site.page import render_page
from ..plugin_utils.site.results import ROLE_FAILED, STATUS, role_results, without_status
from ..plugin_utils.site.step import StepAction
from ..plugin_utils.task_variables import TaskVariables


def _choose(variables: TaskVariables) -> Obj:
    """Names the files of playbooks/tasks/audit that have something to find out."""
    results = role_results(variables)
    # A role that refused its variables has said all there is to say.
    sync, catalogs, target = (
        {} if results.get(role, {}).get("reason") in (ROLE_FAILED, "InvalidInput") else results.get(role, {})
        for role in ("resource_sync", "catalog_registry", "target_config")
    )
    gate_is_on = target.get("quorum", {}).get("reason", "NotAsked") not in ("GateOff", "NotAsked")
    wanted = {
        "status": STATUS in results and can_predict_status(without_status(results)),
        "catalogs": catalogs and str(variables.get("catalog_registry_state")).lower() != "absent",
        "etcd": target and (gate_is_on or variables.get("target_config_etcd") is not None),
        "copies": sync and sync["summary"]["unchanged"] and "resource_sync_rules" in variables and _report_path(variables),
    }
    return {"checks": [name for name, needed in wanted.items() if needed]}


def _end(variables: TaskVariables) -> Obj:
    chosen, results = variables.registered("_audit")["checks"], role_results(variables)
    copies, catalogs, etcd = (
        variables.registered(f"_audit_{name}") if name in chosen else {} for name in ("copies", "catalogs", "etcd")
    )
    checks = checks_of(list(results), results if "status" in chosen else without_status(results), catalogs, etcd)
    summary = summarize_audit(checks)
    if path := _report_path(variables):
        try:
            _write(path, render_page(checks, summary, copies=copies, catalogs=catalogs, etcd=etcd))
            summary.table.append(f"Report: {path}")
        except Failure as failure:
            summary.table.append(failure.message)
            summary = summary._replace(failure=f"{summary.failure} {failure.message}".strip())
    return summary.as_result("reconcile_kube_audit")


def _report_path(variables: TaskVariables) -> Path | None:
    base, name = (variables.get(f"reconcile_kube_{setting}") or "" for setting in ("base_dir", "report"))
    # The play always runs in check mode. This variable says whether --check was given as well.
    if not name or variables.get("ansible_check_mode"):
        return None
    return (Path(str(base)).expanduser() / Path(str(name)).expanduser()).absolute()


def _write(path: Path, page: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidInput("reconcile_kube_report", f"cannot write {path}: {error.strerror}.") from None


class ActionModule(StepAction):
    steps: ClassVar = {"choose": _choose, "end": _end}
