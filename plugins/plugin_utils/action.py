"""The action plugin of every module: gathers what only the controller knows, then runs the module in-process if it can."""

from __future__ import annotations

import os
import re
import sys

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils.engine.entry import Entry
from ..module_utils.kube.errors import Failure
from ..module_utils.kube.resources import Obj
from ..module_utils.runner.as_module import CONTROLLER_KEY
from ..module_utils.runner.execute import refuse
from .event_size import fit_event
from .file_search import FileSearch, is_ours
from .in_process import run_in_process
from .plain_data import plain
from .shared_connection import shared_connection, with_shared_connection
from .task_variables import TaskVariables
from .ticker import ticking

# With this argument, a task of our roles and playbooks takes each option from the variable ROLE_OPTION.
_OPTIONS_FROM = "_options_from"
# What an interpreter needs before the module can read its arguments.
_START_UP_VARIABLE = re.compile(
    r"PYTHON[A-Z0-9]*|(DY)?LD_(LIBRARY_PATH|PRELOAD)|PATH|HOME|LANG|LC_(ALL|CTYPE|MESSAGES)|TMPDIR|VIRTUAL_ENV|ANSIBLE_ASYNC_DIR"
    r"|SSL_CERT_(FILE|DIR)|OPENSSL_CONF"
)


class ReconcileAction(ActionBase):
    entry: Entry

    def run(self, tmp: None = None, task_vars: Obj | None = None) -> Obj:
        self._supports_async = True  # ansible-core 2.15 resets the class attribute on the instance.
        super().run(tmp, task_vars)
        try:
            result = self._run_module(task_vars or {})
        except Failure as failure:
            result = refuse(self.entry, failure)
        finally:
            if not self._task.async_val:
                self._remove_tmp_path(self._connection._shell.tmpdir)
        # ansible-runner, which AWX and the Ansible Operator both use, sets this variable.
        return fit_event(result) if "AWX_ISOLATED_DATA_DIR" in os.environ else result

    def module_arguments(self, variables: TaskVariables) -> Obj:
        entry = self.entry
        arguments = {str(name): plain(value, verbatim=name in entry.verbatim) for name, value in self._task.args.items()}
        ours = is_ours(self._task.get_path().rpartition(":")[0] or os.sep)
        if ours and (source := arguments.pop(_OPTIONS_FROM, None)):
            names = [name for name in entry.options if name not in source.get("except", ())]
            arguments.update(variables.options(source["role"], names, entry.verbatim))
        return with_shared_connection(arguments, shared_connection(variables), in_our_role=ours)

    def _run_module(self, task_vars: Obj) -> Obj:
        variables, local = TaskVariables(self._templar, task_vars), self._connection.transport == "local"
        arguments, environment = self.module_arguments(variables), self._task_environment()
        search = FileSearch(self._base_directories(variables), self._loader._vault.decrypt, local=local)
        search.resolve(self.entry.argument_spec, arguments, self.entry.controller_files)
        with ticking(self._task.action) as progress:
            if local and self._can_run_in_process(variables, task_vars):
                Display().vvv(f"{self._task.action} runs in-process")
                return run_in_process(
                    self.entry,
                    arguments,
                    check_mode=bool(self._task.check_mode),
                    diff=bool(self._task.diff),
                    environment=environment,
                    files=search.texts,
                    progress=progress,
                )
            arguments[CONTROLLER_KEY] = {"environment": environment, "files": search.texts, "cwd": os.getcwd() if local else ""}
            return self._execute_module(self._task.action, arguments, task_vars=task_vars, wrap_async=self._task.async_val)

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

    def _can_run_in_process(self, variables: TaskVariables, task_vars: Obj) -> bool:
        switched_off = str(variables.get("reconcile_kube_in_process")).lower() in ("false", "no", "off", "0")
        if switched_off or self._task.async_val or self._connection.become:
            return False
        if self._task.delegate_to:
            task_vars = task_vars.get("ansible_delegated_vars", {}).get(self._task.delegate_to, task_vars)
        configured = constants.config.get_config_value("INTERPRETER_PYTHON", variables=task_vars)
        interpreter = str(self._templar.template(task_vars.get("ansible_python_interpreter") or configured))
        # Not the real path alone: every virtual environment links to the same binary.
        return interpreter.startswith("auto") or (
            os.path.dirname(interpreter) == os.path.dirname(sys.executable)
            and os.path.realpath(interpreter) == os.path.realpath(sys.executable)
        )
