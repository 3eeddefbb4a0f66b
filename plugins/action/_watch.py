"""The playbook watch. It is one task, because no connection or cache outlives a task."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial

from ansible.utils.display import Display

from ..module_utils._engine.run import Entry
from ..module_utils._engine.session import Session
from ..module_utils._kube.config import task_connection
from ..module_utils._kube.errors import Failure, InvalidInput
from ..module_utils._kube.files import Files
from ..module_utils._kube.resources import Obj
from ..module_utils._runner import refuse
from ..plugin_utils._action import ModuleRunner
from ..plugin_utils._roles import STATUS, entry_of, role_arguments
from ..plugin_utils._site import summarize_site, with_other_roles
from ..plugin_utils._summary import Summary
from ..plugin_utils._variables import TaskVariables
from ..plugin_utils._watch.election import Election
from ..plugin_utils._watch.endpoints import Endpoints, serving
from ..plugin_utils._watch.passes import Job
from ..plugin_utils._watch.settings import Settings, read_settings
from ..plugin_utils._watch.supervisor import Supervisor

_SYNC = "resource_sync"


class ActionModule(ModuleRunner):
    def run_modules(self, variables: TaskVariables) -> Obj:
        self._variables, self._roles = variables, variables.registered("_site")["roles"]
        self._fixed: dict[str, Job] = {}  # The jobs that need no other role's result.
        try:
            settings = read_settings(variables)
            self._check_roles()
            supervisor = Supervisor(
                self._roles,
                self._job_for,
                settings,
                self._election(settings),
                Display().display,
                check_mode=bool(self.task.check_mode),
            )
            listen = settings.listen
            with serving(listen, self._endpoints(supervisor)) if listen else nullcontext():
                supervisor.run()
        except Failure as failure:
            return {"changed": False, "failed": True, "msg": failure.message}
        summary = self._summarize(supervisor)
        return {"changed": summary.stats["changed"], **summary.as_result("reconcile_kube_site")}

    def _check_roles(self) -> None:
        """Refuses what is wrong in any role's variables, before the first request."""
        unchecked: dict[str, Obj] = {}
        for role in self._roles:
            try:
                job = self._job(role, unchecked)
                job.check()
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
        for other, result in results.items():
            self._variables.register(f"{other}_result", result)
        return self._job(role, results)

    def _job(self, role: str, results: Mapping[str, Obj], module: str = "") -> Job:
        entry, arguments = entry_of(module or role), role_arguments(role, self._variables, module)
        if role == STATUS:
            arguments = with_other_roles(arguments, self._variables, results)
        return Job.of(entry, *self.prepare(entry, arguments, self._variables))

    def _election(self, settings: Settings) -> Election | None:
        if settings.lease is None or self.task.check_mode:
            return None
        entry = Entry({}, lambda run: None)
        job = Job.of(entry, *self.prepare(entry, {}, self._variables))
        connection = task_connection(job.options, job.environ, Files(job.files))
        return Election(connection, settings.lease, Display().display)

    def _endpoints(self, supervisor: Supervisor) -> Endpoints:
        if _SYNC not in self._roles:
            return Endpoints(supervisor, None)
        inspect = partial(self._job(_SYNC, {}, "resource_sync_info").run_once, Session())
        return Endpoints(supervisor, lambda: inspect()[1])

    def _summarize(self, supervisor: Supervisor) -> Summary:
        totals = {role: total for role, journal in supervisor.journals.items() if (total := journal.total())}
        summary = summarize_site(totals, check_mode=bool(self.task.check_mode))
        election = supervisor.election
        if election is None or not (election.failure or len(totals) < len(self._roles)):
            return summary
        note = f"{election.lease.ref}: {election.state}"
        failure = summary.failure or (note if election.failure else "")
        return Summary([*summary.table, "", note], {**summary.stats, "ok": not failure}, failure)
