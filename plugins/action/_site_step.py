"""The steps of the playbooks that run once for all hosts: before the roles, and after them."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timezone

from ..module_utils._kube.errors import Failure
from ..module_utils._kube.resources import Obj
from ..plugin_utils._ansible_compat import Action
from ..plugin_utils._audit.ending import end_audit
from ..plugin_utils._hosts import Hosts
from ..plugin_utils._roles import ROLES, STATUS, refuse_duplicate_keys, refuse_tags
from ..plugin_utils._site import host_results, summarize_site
from ..plugin_utils._summary import NOT_YET
from ..plugin_utils._variables import TaskVariables

_OBJECT_LISTS = (
    "resource_sync_rules",
    "catalog_registry_content",
    "catalog_registry_definition",
    "catalog_registry_name",
    "catalog_registry_label_selector",
    "target_config_configmaps",
)


class ActionModule(Action):
    def perform(self, task_vars: Obj) -> Obj:
        hosts, variables = Hosts(self, task_vars), TaskVariables(self.templar, task_vars)
        step = {"plan": self._plan, "end_site": _end_site, "end_audit": end_audit}[self.task.args["step"]]
        return {"changed": False, **step(hosts, variables)}

    def _plan(self, hosts: Hosts, variables: TaskVariables) -> Obj:
        refuse_tags(variables)
        planned = hosts.plan()
        refuse_duplicate_keys(self.decrypt, self.inventory_files(variables.raw))
        result: Obj = {"started": datetime.now(timezone.utc).isoformat(), "hosts": {}}
        survey = variables.registered("_awx_inputs").get("from_survey", ())
        for host, roles in planned.items():
            if isinstance(roles, Failure):
                result["hosts"][host] = {"roles": [], "refusal": roles.message}
                continue
            if STATUS in roles and _replaces_declared_objects(survey) and not variables.get("_only_reads"):
                roles.remove(STATUS)
                result["warnings"] = [
                    "The survey's answers replace what the file declares, "
                    "so this job leaves the ClusterOperator as it is."
                ]
            result["hosts"][host] = {"roles": roles}
        needed = {role for plan in result["hosts"].values() for role in plan["roles"]}
        return {**result, "roles": [role for role in ROLES if role in needed]}


def _end_site(hosts: Hosts, variables: TaskVariables) -> Obj:
    """The one table comes after the last batch, or after the first that fails."""
    results = {host: host_results(hosts[host]) for host in hosts.batch}
    if hosts.later and not any(one.get("failed") for roles in results.values() for one in roles.values()):
        return NOT_YET
    results = {host: results.get(host) or host_results(hosts[host]) for host in hosts.so_far}
    summary = summarize_site(
        results, check_mode=variables.get("ansible_check_mode"), fleet=hosts.is_fleet, not_run=hosts.later
    )
    return summary.as_result("reconcile_kube_site")


def _replaces_declared_objects(from_survey: Collection[str]) -> bool:
    """Whether an AWX survey replaces the file's objects. The job then says nothing about their health."""
    asks_for_status = any(name.startswith("cluster_operator_status_") for name in from_survey)
    return not asks_for_status and any(name in from_survey for name in _OBJECT_LISTS)
