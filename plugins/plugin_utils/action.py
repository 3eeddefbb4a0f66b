"""The action plugin of every module: gathers what only the controller knows, then runs the module in-process if it can."""

from __future__ import annotations

import gc
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Callable

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._runner import CONTROLLER_KEY, refuse
from ..module_utils.engine.entry import Entry, Run
from ..module_utils.engine.operator import follow_operator
from ..module_utils.kube.errors import Failure
from ..module_utils.kube.resources import Obj
from .event_size import fit_event
from .file_search import FileSearch, is_ours
from .in_process import run_in_process
from .plain_data import plain
from .shared_connection import shared_connection, with_shared_connection
from .task_variables import TaskVariables
from .ticker import ticking

# With this argument, a task of our roles takes each option from the variable ROLE_OPTION.
_OPTIONS_FROM = "_options_from"
# What an interpreter needs before the module can read its arguments.
_START_UP_VARIABLE = re.compile(
    r"PYTHON[A-Z0-9]*|(DY)?LD_(LIBRARY_PATH|PRELOAD)|PATH|HOME|LANG|LC_(ALL|CTYPE|MESSAGES)|TMPDIR|VIRTUAL_ENV|ANSIBLE_ASYNC_DIR"
    r"|SSL_CERT_(FILE|DIR)|OPENSSL_CONF"
)


class ModuleRunner(ActionBase):
    """The base of an action plugin that runs one or more of our modules."""

    read_only = False  # In check mode, send no dry runs either.

    def run(self, tmp: None = None, task_vars: Obj | None = None) -> Obj:
        self._supports_async = True  # ansible-core 2.15 resets the class attribute on the instance.
        super().run(tmp, task_vars)
        try:
            result = self.carry_out(TaskVariables(self._templar, task_vars or {}))
        finally:
            if not self._task.async_val:
                self._remove_tmp_path(self._connection._shell.tmpdir)
        # ansible-runner, which AWX and the Ansible Operator both use, sets this variable.
        return fit_event(result) if "AWX_ISOLATED_DATA_DIR" in os.environ else result

    def carry_out(self, variables: TaskVariables) -> Obj:
        raise NotImplementedError

    def prepare(self, name: str, entry: Entry, read_arguments: Callable[[], Obj], variables: TaskVariables) -> Callable[[], Obj]:
        """Does all that needs Ansible's variables. If `runs_in_process`, what it returns may be called on any thread."""
        local = self._connection.transport == "local"
        try:
            arguments = with_shared_connection(read_arguments(), shared_connection(variables), in_our_role=self._is_ours)
            search = FileSearch(self._base_directories(variables), self._loader._vault.decrypt, local=local)
            search.resolve(entry.argument_spec, arguments, entry.controller_files)
            in_process = self.runs_in_process(variables)
        except Failure as failure:
            return self.prepare_refusal(entry, failure, variables)
        given: Obj = {"environment": self._task_environment(), "files": search.texts, "read_only": self.read_only}
        modes: Obj = {"check_mode": bool(self._task.check_mode), "diff": bool(self._task.diff)}

        def call() -> Obj:
            with ticking(name) as progress:
                if in_process:
                    Display().vvv(f"{name} runs in-process")
                    return run_in_process(entry, arguments, **modes, **given, progress=progress)
                arguments[CONTROLLER_KEY] = {**given, "cwd": os.getcwd() if local else ""}
                return self._ship_and_run(name, arguments, variables.raw)

        return call

    def prepare_refusal(self, entry: Entry, failure: Failure, variables: TaskVariables) -> Callable[[], Obj]:
        return partial(refuse, entry, failure)

    def runs_in_process(self, variables: TaskVariables) -> bool:
        switched_off = str(variables.get("reconcile_kube_in_process")).lower() in ("false", "no", "off", "0")
        if switched_off or self._connection.transport != "local" or self._task.async_val or self._connection.become:
            return False
        task_vars = variables.raw
        if self._task.delegate_to:
            task_vars = task_vars.get("ansible_delegated_vars", {}).get(self._task.delegate_to, task_vars)
        configured = constants.config.get_config_value("INTERPRETER_PYTHON", variables=task_vars)
        interpreter = str(self._templar.template(task_vars.get("ansible_python_interpreter") or configured))
        # Not the real path alone: every virtual environment links to the same binary.
        return interpreter.startswith("auto") or (
            os.path.dirname(interpreter) == os.path.dirname(sys.executable)
            and os.path.realpath(interpreter) == os.path.realpath(sys.executable)
        )

    def _ship_and_run(self, name: str, arguments: Obj, task_vars: Obj) -> Obj:
        gc.disable()  # Ansible parses every file that it ships, and the collector would walk those trees again and again.
        try:
            return self._execute_module(name, arguments, task_vars=task_vars, wrap_async=self._task.async_val)
        finally:
            gc.freeze()
            gc.enable()

    @property
    def _is_ours(self) -> bool:
        return is_ours(self._task.get_path().rpartition(":")[0] or os.sep)

    def _compute_environment_string(self, raw_environment_out: Obj | None = None) -> str:
        """Ansible prints the module's command line at -vvv, so all that could be a credential travels with the arguments."""
        needed = {name: value for name, value in self._task_environment().items() if _START_UP_VARIABLE.fullmatch(name)}
        if raw_environment_out is not None:
            raw_environment_out.update(needed)
        prefix: str = self._connection._shell.env_prefix(**needed)
        return prefix

    def _task_environment(self) -> dict[str, str]:
        environment: Obj = {}
        super()._compute_environment_string(environment)
        return {name: str(value) for name, value in plain(environment).items()}

    def _base_directories(self, variables: TaskVariables) -> list[str]:
        if base := variables.get("reconcile_kube_base_dir"):
            return [os.path.expanduser(str(base))]
        places = [*self._task.get_search_path(), self._loader.get_basedir()]
        return [str(place) for place in places if not is_ours(place)] or [os.getcwd()]


class ReconcileAction(ModuleRunner):
    entry: Entry

    def carry_out(self, variables: TaskVariables) -> Obj:
        return self.prepare(self._task.action, self.entry, partial(self.module_arguments, variables), variables)()

    def prepare_refusal(self, entry: Entry, failure: Failure, variables: TaskVariables) -> Callable[[], Obj]:
        """Also replaces the operator resource's old, healthy condition, as when a template file is missing."""

        def tell_operator(run: Run) -> None:
            run.failures.append(failure)
            follow_operator(run)

        with suppress(Failure):
            if (
                entry.publishes_to_operator
                and self._arguments(variables, ["operator"]).get("operator")
                and self.runs_in_process(variables)
            ):
                options = {**{name: {"type": "raw"} for name in entry.options}, "operator": entry.options["operator"]}
                reporter = Entry(options, tell_operator, degraded=entry.degraded)
                return self.prepare(self._task.action, reporter, partial(self._arguments, variables, ["operator"]), variables)
        return super().prepare_refusal(entry, failure, variables)

    def module_arguments(self, variables: TaskVariables) -> Obj:
        return self._arguments(variables, self.entry.options)

    def _arguments(self, variables: TaskVariables, role_options: Iterable[str]) -> Obj:
        entry = self.entry
        arguments = {str(name): plain(value, verbatim=name in entry.verbatim) for name, value in self._task.args.items()}
        if self._is_ours and (role := arguments.pop(_OPTIONS_FROM, None)):
            arguments.update(variables.options(role, role_options, entry.verbatim))
        return arguments
