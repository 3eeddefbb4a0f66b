"""The playbook watch. It is one task, because no connection or cache outlives a task."""

from __future__ import annotations

import io
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

from ansible.utils.display import Display

from ..module_utils._engine.change import SKIPPED, Change
from ..module_utils._engine.report import report
from ..module_utils._engine.run import Entry
from ..module_utils._engine.session import Session
from ..module_utils._kube.config import task_connection
from ..module_utils._kube.errors import Failure, InvalidInput
from ..module_utils._kube.files import Files
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj, Ref
from ..module_utils._runner import refuse
from ..plugin_utils._action import ModuleRunner
from ..plugin_utils._hosts import Hosts
from ..plugin_utils._roles import STATUS, entry_of, role_arguments
from ..plugin_utils._site import plan_of, refused_variables, summarize_site, with_other_roles
from ..plugin_utils._variables import TaskVariables
from ..plugin_utils._watch.election import Election
from ..plugin_utils._watch.endpoints import Endpoints, Watched, serving
from ..plugin_utils._watch.passes import Job
from ..plugin_utils._watch.settings import LEASE_NAME, read_settings
from ..plugin_utils._watch.supervisor import Supervisor, supervise

_SYNC = "resource_sync"
# Ansible's templar and its vault are not made for threads.
_EVALUATING = threading.Lock()

# The worker's lines are printed by ansible-playbook, which imports this file and flushes only between tasks.
# In a pipe or a file, they would be held back for hours and then lost at a stop.
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(line_buffering=True)


class ActionModule(ModuleRunner):
    def run_modules(self, variables: TaskVariables) -> Obj:
        hosts, check_mode = Hosts(self, variables.raw), bool(self.task.check_mode)
        clusters: dict[str, _Cluster] = {}
        refused: dict[str, Obj] = {}
        for host in hosts.batch:
            try:
                cluster = _Cluster(self, hosts[host], f"[{host}] " if hosts.is_fleet else "")
                _refuse_shared_lease(cluster, clusters)
                clusters[host] = cluster
            except Failure as failure:
                refused[host] = refused_variables(failure.message)
        if refused:
            # Unlike site, it starts on no host: the others would run for ever, and hide the failure.
            summary = summarize_site(
                refused, check_mode=check_mode, fleet=hosts.is_fleet, not_run=[*clusters]
            )
            return {"changed": False, **summary.as_result("reconcile_kube_site")}

        listeners: dict[tuple[str, int], dict[str, Watched]] = {}
        for host, cluster in clusters.items():
            if cluster.settings.listen:
                listeners.setdefault(cluster.settings.listen, {})[host] = cluster.watched()
        with ExitStack() as stack:
            for address, watched in listeners.items():
                stack.enter_context(serving(address, Endpoints(watched, fleet=hosts.is_fleet)))
            supervise([cluster.supervisor for cluster in clusters.values()])
        results = {host: cluster.results() for host, cluster in clusters.items()}
        summary = summarize_site(results, check_mode=check_mode, fleet=hosts.is_fleet)
        return {"changed": summary.stats["changed"], **summary.as_result("reconcile_kube_site")}


def _refuse_shared_lease(cluster: _Cluster, others: Mapping[str, _Cluster]) -> None:
    for host, other in others.items():
        if cluster.lease_address and cluster.lease_address == other.lease_address:
            raise InvalidInput(
                LEASE_NAME, f"{host} has the same Lease, so only one of the two would be watched."
            )


class _Cluster:
    """What one host's variables ask for. Raises `Failure` if they are wrong, and sends no request."""

    def __init__(self, action: ModuleRunner, variables: TaskVariables, prefix: str) -> None:
        plan = plan_of(variables)
        if "refusal" in plan:
            raise Failure(Reason.INVALID_INPUT, plan["refusal"])
        self._action, self._variables, self._roles, self._prefix = action, variables, plan["roles"], prefix
        self._fixed: dict[str, Job] = {}  # The jobs that need no other role's result.
        self.settings = read_settings(variables)
        self.lease_address: tuple[str, Ref] | None = None
        self._check_roles()
        self.supervisor = Supervisor(
            self._roles,
            self._job_for,
            self.settings,
            self._election(),
            self._print,
            check_mode=bool(action.task.check_mode),
        )

    def _print(self, line: str) -> None:
        time, _, text = line.partition(" ")
        Display().display(f"{time} {self._prefix}{text}")

    def _check_roles(self) -> None:
        """Refuses what is wrong in any role's variables, before the first request."""
        unchecked: dict[str, Obj] = {}
        for role in self._roles:
            try:
                job = self._job(role, unchecked)
                job.check()
                if job.options.get("rollback"):
                    raise InvalidInput("rollback", "would go back one more version in each pass; use site.")
                if role != STATUS:
                    self._fixed[role] = job
            except Failure as failure:
                if not any(f"'{other}_result' is undefined" in failure.message for other in unchecked):
                    raise Failure(failure.reason, f"{role}: {failure.message}") from None
            unchecked[role] = refuse(entry_of(role), InvalidInput(role, "has not run."))

    def _job_for(self, role: str, results: Mapping[str, Obj]) -> Job | None:
        earlier = self._roles[: self._roles.index(role)]
        if role in self._fixed:
            # As in site, the copies come first: a catalog or a gate may need one of them.
            return None if _SYNC in earlier and _SYNC not in results else self._fixed[role]
        if len(results) < len(earlier):
            return None
        with _EVALUATING:
            for other, result in results.items():
                self._variables.register(f"{other}_result", result)
            return self._job(role, results)

    def _job(self, role: str, results: Mapping[str, Obj], module: str = "") -> Job:
        entry, arguments = entry_of(module or role), role_arguments(role, self._variables, module)
        if role == STATUS:
            arguments = with_other_roles(arguments, self._variables, results)
        return Job.of(entry, *self._action.prepare(entry, arguments, self._variables))

    def _election(self) -> Election | None:
        if self.settings.lease is None or self._action.task.check_mode:
            return None
        entry = Entry({}, lambda run: None)
        job = Job.of(entry, *self._action.prepare(entry, {}, self._variables))
        connection = task_connection(job.options, job.environ, Files(job.files))
        self.lease_address = connection.server, self.settings.lease
        return Election(connection, self.settings.lease, self._print)

    def watched(self) -> Watched:
        if _SYNC not in self._roles:
            return Watched(self.supervisor, None)
        inspect = partial(self._job(_SYNC, {}, "resource_sync_info").run_once, Session())
        return Watched(self.supervisor, lambda: inspect()[1])

    def results(self) -> dict[str, Obj]:
        """The totals of each role, and a row for a Lease that failed or that kept the roles from running."""
        journals, election = self.supervisor.journals, self.supervisor.election
        totals = {role: total for role, journal in journals.items() if (total := journal.total())}
        if election and (election.failure or len(totals) < len(self._roles)):
            ref = election.lease.ref
            failures = (
                [Failure(election.failure.reason, f"{ref}: {election.state}")] if election.failure else []
            )
            standby = [] if failures else [Change(SKIPPED, ref, None, message=election.state)]
            totals["lease"] = report(standby, failures, check_mode=False, diff=False)
        return totals
