"""The action plugin of every module: gathers what only the controller knows, then runs the module in-process if it can."""

from __future__ import annotations

import gc
import os
import re
import sys
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils.engine.entry import Entry
from ..module_utils.kube.errors import Failure, InvalidInput
from ..module_utils.kube.resources import Obj
from ..module_utils.kube.transport import HAS_URLLIB3
from ..module_utils.runner.as_module import CONTROLLER_KEY
from ..module_utils.runner.execute import refuse
from .event_size import fit_event
from .file_search import FileSearch, is_ours
from .in_process import plain, run_in_process, variable_value
from .shared_connection import with_shared_connection
from .ticker import ticking

# What an interpreter needs before the module can read its arguments.
_START_UP_VARIABLE = re.compile(
    r"PYTHON[A-Z0-9]*|(DY)?LD_(LIBRARY_PATH|PRELOAD)|PATH|HOME|LANG|LC_(ALL|CTYPE|MESSAGES)|TMPDIR|VIRTUAL_ENV|ANSIBLE_ASYNC_DIR"
    r"|SSL_CERT_(FILE|DIR)|OPENSSL_CONF"
)

# Ansible imports this file before it forks. Each collection would otherwise walk all of Ansible, and copy its pages in a worker.
gc.freeze()


class ReconcileAction(ActionBase):
    entry: Entry

    def run(self, tmp: None = None, task_vars: Obj | None = None) -> Obj:
        self._supports_async = True  # ansible-core 2.15 resets the class attribute on the instance.
        super().run(tmp, task_vars)
        try:
            arguments = {str(name): plain(value, verbatim=name in self.entry.verbatim) for name, value in self._task.args.items()}
            result = self.run_entry(self.entry, self._task.action, arguments, task_vars or {})
        finally:
            if not self._task.async_val:
                self._remove_tmp_path(self._connection._shell.tmpdir)
        # ansible-runner, which AWX and the Ansible Operator both use, sets this variable.
        return fit_event(result) if "AWX_ISOLATED_DATA_DIR" in os.environ else result

    def run_entry(self, entry: Entry, module_name: str, arguments: Obj, task_vars: Obj) -> Obj:
        local = self._connection.transport == "local"
        search = FileSearch(self._base_directories(task_vars), self._loader._vault.decrypt, local=local)
        try:
            if self._in_our_role:
                self._refuse_swallowed_variables(entry, arguments, task_vars)
            arguments = self._with_shared_connection(arguments, task_vars)
            search.resolve(entry.argument_spec, arguments, entry.controller_files)
        except Failure as failure:
            return refuse(entry, failure)
        environment = self._task_environment()
        with ticking(module_name) as progress:
            if local and self._can_run_in_process(task_vars):
                Display().vvv(f"{module_name} runs in-process")
                return run_in_process(
                    entry,
                    arguments,
                    check_mode=bool(self._task.check_mode),
                    diff=bool(self._task.diff),
                    environment=environment,
                    files=search.texts,
                    progress=progress,
                )
            arguments[CONTROLLER_KEY] = {"environment": environment, "files": search.texts, "cwd": os.getcwd() if local else ""}
            result: Obj = self._execute_module(module_name, arguments, task_vars=task_vars, wrap_async=self._task.async_val)
            return result

    def variable(self, task_vars: Obj, name: str) -> Any:
        return variable_value(self._templar, task_vars, name)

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

    @property
    def _in_our_role(self) -> bool:
        return is_ours(self._task.get_path().rpartition(":")[0] or os.sep)

    def _checked_variable(self, task_vars: Obj, name: str) -> Any:
        try:
            return self.variable(task_vars, name)
        except AnsibleError as error:
            # Ansible's own report quotes the lines around the mistake, which may hold credentials.
            undefined = re.search(r"'\w+' is undefined", str(error))
            raise InvalidInput(name, f"{undefined[0] if undefined else 'a template in it fails'}.") from None

    def _refuse_swallowed_variables(self, entry: Entry, arguments: Obj, task_vars: Obj) -> None:
        """A role's `default(omit)` also drops a variable that refers to an undefined one, and with it perhaps a limit."""
        role = self._task.action.rpartition(".")[2]
        for option in entry.options:
            if option not in arguments:
                self._checked_variable(task_vars, f"{role}_{option}")

    def _with_shared_connection(self, arguments: Obj, task_vars: Obj) -> Obj:
        shared = self._checked_variable(task_vars, "reconcile_kube_connection")
        if isinstance(shared, dict):
            # Up to ansible-core 2.18, `omit` leaves a placeholder in a variable.
            shared = {name: value for name, value in shared.items() if value != task_vars.get("omit", object())}
        return with_shared_connection(arguments, shared, in_our_role=self._in_our_role)

    def _base_directories(self, task_vars: Obj) -> list[str]:
        if base := self.variable(task_vars, "reconcile_kube_base_dir"):
            return [os.path.expanduser(str(base))]
        places = [*self._task.get_search_path(), self._loader.get_basedir()]
        return [str(place) for place in places if not is_ours(place)] or [os.getcwd()]

    def _can_run_in_process(self, task_vars: Obj) -> bool:
        switched_off = str(self.variable(task_vars, "reconcile_kube_in_process")).lower() in ("false", "no", "off", "0")
        if switched_off or not HAS_URLLIB3 or self._task.async_val or self._connection.become:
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
