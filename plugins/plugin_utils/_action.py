"""The action plugin of every module. It gathers what only the controller knows, then runs the module."""

from __future__ import annotations

import json
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Callable

from ansible import constants
from ansible.utils.display import Display

from ..module_utils._engine.run import Entry, Progress
from ..module_utils._kube.errors import Failure
from ..module_utils._kube.resources import Obj
from ..module_utils._runner import CONTROLLER_KEY, execute, refuse
from ._ansible_compat import ModuleAction
from ._files import FileSearch, is_in_collection
from ._variables import TaskVariables, as_bool, plain, shared_connection, with_shared_connection

# With this argument, a task of our roles takes each option from the variable ROLE_OPTION.
_OPTIONS_FROM = "_options_from"
# Replaces `failed` in a role's result while the playbook site runs.
FAILED_IN_SITE = "failed_in_site"
# What an interpreter needs before the module can read its arguments.
_START_UP_VARIABLE = re.compile(
    r"PYTHON[A-Z0-9]*|(DY)?LD_(LIBRARY_PATH|PRELOAD)|PATH|HOME|LANG|LC_(ALL|CTYPE|MESSAGES)|TMPDIR|VIRTUAL_ENV|ANSIBLE_ASYNC_DIR"
    r"|SSL_CERT_(FILE|DIR)|OPENSSL_CONF"
)
# AWX drops a result above 700,000 characters. The difference is room for the event's own fields.
MAX_RESULT_BYTES = 550_000
_LISTS = ("changes", "secrets", "configs", "catalogs", "diff")
_FIRST_PROGRESS_SECONDS, _PROGRESS_SECONDS = 3.0, 5.0


class ModuleRunner(ModuleAction):
    """The base of an action plugin that runs one or more of our modules."""

    read_only = False  # In check mode, send no dry runs either.

    def perform(self, task_vars: Obj) -> Obj:
        result = self.run_modules(TaskVariables(self.templar, task_vars))
        # ansible-runner, which AWX and the Ansible Operator both use, sets this variable.
        return fit_event(result) if "AWX_ISOLATED_DATA_DIR" in os.environ else result

    def run_modules(self, variables: TaskVariables) -> Obj:
        raise NotImplementedError

    def prepare(self, entry: Entry, arguments: Obj, variables: TaskVariables) -> tuple[Obj, Obj]:
        """Applies the shared connection and finds the files. Raises `Failure`.

        Returns the module's arguments and the settings for `execute`. Both are plain data that need Ansible
        no further, so they can be used on any thread, and more than once.
        """
        shared = shared_connection(variables)
        arguments = with_shared_connection(arguments, shared, in_our_role=self._in_our_role)
        search = FileSearch(self._base_directories(variables), self.decrypt, local=self._is_local)
        search.resolve(entry.argument_spec, arguments, entry.controller_files)
        return arguments, {
            "environment": self._environment(),
            "files": search.texts,
            "read_only": self.read_only,
        }

    def module_call(
        self, name: str, entry: Entry, arguments: Obj, variables: TaskVariables, refusal: Sequence[str] = ()
    ) -> Callable[[], Obj]:
        """A function that runs the module once. If `runs_in_process`, any thread may call it."""
        arguments, settings = self.prepare(entry, arguments, variables)
        settings.update(diff=bool(self.task.diff), refusal=refusal)
        in_process, check_mode = self.runs_in_process(variables), bool(self.task.check_mode)

        def call() -> Obj:
            with _printing_progress(name) as progress:
                if in_process:  # This saves shipping and starting the module.
                    Display().vvv(f"{name} runs in-process")
                    return execute(
                        entry, plain(arguments), check_mode=check_mode, progress=progress, **settings
                    )
                arguments[CONTROLLER_KEY] = {**settings, "cwd": os.getcwd() if self._is_local else ""}
                return self.execute_module(name, arguments, self._with_interpreter(variables))

        return call

    def runs_in_process(self, variables: TaskVariables) -> bool:
        allowed = as_bool(variables.get("reconcile_kube_in_process"), default=True)
        if not allowed or not self._is_local or self.task.async_val or self.connection.become:
            return False
        interpreter = self._interpreter(variables.raw)
        # The folders are compared too, because all virtual environments link to the same binary.
        return interpreter.startswith("auto") or (
            os.path.dirname(interpreter) == os.path.dirname(sys.executable)
            and os.path.realpath(interpreter) == os.path.realpath(sys.executable)
        )

    def _interpreter(self, task_vars: Obj) -> str:
        if self.task.delegate_to:
            task_vars = task_vars.get("ansible_delegated_vars", {}).get(self.task.delegate_to, task_vars)
        configured = constants.config.get_config_value("INTERPRETER_PYTHON", variables=task_vars)
        return str(self.templar.template(task_vars.get("ansible_python_interpreter") or configured))

    def _with_interpreter(self, variables: TaskVariables) -> Obj:
        """In our playbooks a local host gets Ansible's own Python, as the implicit localhost does."""
        if "_site" in variables and self._is_local and self._interpreter(variables.raw).startswith("auto"):
            return {**variables.raw, "ansible_python_interpreter": sys.executable}
        return variables.raw

    def command_line_environment(self) -> Obj:
        """Ansible prints the command line at -vvv, so all other variables travel with the arguments."""
        return {
            name: value for name, value in self._environment().items() if _START_UP_VARIABLE.fullmatch(name)
        }

    def _environment(self) -> dict[str, str]:
        return {name: str(value) for name, value in plain(self.task_environment()).items()}

    @property
    def _is_local(self) -> bool:
        return self.connection.transport == "local"

    @property
    def _in_our_role(self) -> bool:
        return is_in_collection(self.task.get_path().rpartition(":")[0] or os.sep)

    def _base_directories(self, variables: TaskVariables) -> list[str]:
        if base := variables.get("reconcile_kube_base_dir"):
            return [os.path.expanduser(str(base))]
        places = [*self.task.get_search_path(), self.playbook_dir]
        return [str(place) for place in places if not is_in_collection(place)] or [os.getcwd()]


class ReconcileAction(ModuleRunner):
    """Runs the one module that the task names."""

    entry: Entry

    def run_modules(self, variables: TaskVariables) -> Obj:
        if "_site_role" not in variables:
            return self._run(variables)
        # Ansible would print a failure up to four times, and hide its diff. The summary prints it once.
        for name in [name for name in variables if name.endswith("_result")]:
            if isinstance(variables.raw[name], dict) and variables.raw[name].get(FAILED_IN_SITE):
                variables.register(name, {**variables.registered(name), "failed": True})
        result = variables.done_ahead().get(variables.get("_site_role")) or self._run(variables)
        if result.get("failed") and "summary" in result:
            result = {key: value for key, value in result.items() if key not in ("failed", "exception")}
            result[FAILED_IN_SITE] = True
        return result

    def _run(self, variables: TaskVariables) -> Obj:
        try:
            return self.module_call(
                self.task.action, self.entry, self.module_arguments(variables), variables
            )()
        except Failure as failure:
            return self._refuse(failure, variables)

    def module_arguments(self, variables: TaskVariables) -> Obj:
        return self._arguments(variables, self.entry.options)

    def _refuse(self, failure: Failure, variables: TaskVariables) -> Obj:
        """If the task has an operator resource, the module still runs, only to report the failure there."""
        with suppress(Failure):
            arguments = self._arguments(variables, ["operator"])
            if self.entry.publishes_to_operator and arguments.get("operator"):
                refusal = [str(failure.reason), failure.message]
                return self.module_call(self.task.action, self.entry, arguments, variables, refusal)()
        return refuse(self.entry, failure)

    def _arguments(self, variables: TaskVariables, role_options: Iterable[str]) -> Obj:
        entry = self.entry
        arguments = {
            str(name): plain(value, verbatim=name in entry.verbatim) for name, value in self.task.args.items()
        }
        if self._in_our_role and (role := arguments.pop(_OPTIONS_FROM, None)):
            arguments.update(variables.options(role, role_options, entry.verbatim))
        return arguments


@contextmanager
def _printing_progress(label: str) -> Iterator[Progress]:
    progress, finished, started = Progress(), threading.Event(), time.monotonic()

    def tick() -> None:
        # Signals must go to the main thread, or Ctrl-C would wait for the request that it is sending.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGALRM})
        pause = _FIRST_PROGRESS_SECONDS
        while not finished.wait(pause):
            # On stderr, so that a JSON callback's output stays JSON.
            Display().display(f"{label}: {progress} ({time.monotonic() - started:.0f} s)", stderr=True)
            pause = _PROGRESS_SECONDS

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield progress
    finally:
        finished.set()
        thread.join()


def fit_event(result: Obj) -> Obj:
    """Drops list entries, failures last, until AWX accepts the result. `omitted` counts them."""
    excess = len(json.dumps(result)) - MAX_RESULT_BYTES
    if excess <= 0:
        return result
    entries = [(key, index, entry) for key in _LISTS for index, entry in enumerate(result.get(key) or [])]
    dropped: dict[str, set[int]] = {}
    for key, index, entry in sorted(entries, key=lambda item: (_importance(item[2]), -item[1])):
        if excess <= 0:
            break
        excess -= len(json.dumps(entry)) + 2
        dropped.setdefault(key, set()).add(index)
    kept = {
        key: [entry for index, entry in enumerate(result[key]) if index not in gone]
        for key, gone in dropped.items()
    }
    omitted = {key: len(gone) for key, gone in dropped.items()}
    note = (
        "Left out for size: " + ", ".join(f"{count} entries of {key}" for key, count in omitted.items()) + "."
    )
    return {**result, **kept, "omitted": omitted, "msg": f"{result.get('msg', '')}\n{note}".strip()}


def _importance(entry: Any) -> int:
    if entry.get("state") == "synced" or entry.get("healthy"):
        return 0
    return 2 if entry.get("action") == "failed" or entry.get("healthy") is False else 1
