"""Works through a fleet with `forks` processes that each take many hosts.

Ansible starts a new process for each host and task, which costs several times the work of a host that has
nothing to do. So one task does the work ahead, and saves the results. A host that has news then goes through
the usual tasks, which only show the saved results. Those tasks also do whatever was not done ahead.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Callable

from ansible import constants, context
from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..module_utils._kube.errors import Failure
from ..module_utils._kube.resources import Obj
from ._action import ModuleRunner
from ._hosts import Hosts
from ._roles import entry_of
from ._variables import TaskVariables

# Yields the name and the result of each task of one host.
Work = Callable[[TaskVariables], Iterator[tuple[str, Obj]]]


def work_ahead(action: ModuleRunner, variables: TaskVariables, work: Work) -> Obj:
    """The task's result: the file of each host's results, and the hosts that need no further task."""
    hosts = Hosts(action, variables.raw)
    if not hosts.is_fleet:
        return {"changed": False, "files": {}, "quiet": []}
    for role in variables.raw["_site"]["roles"]:
        entry_of(str(role))  # Imported once, before the processes start.
    folder = Path(tempfile.mkdtemp(dir=constants.DEFAULT_LOCAL_TMP))
    files = {host: folder / f"{index}.json" for index, host in enumerate(hosts.batch)}
    forking = multiprocessing.get_context("fork")
    taken, worker, playbook = forking.Value("i", 0), os.getpid(), multiprocessing.parent_process()

    def is_wanted() -> bool:
        """No signal reaches these processes if only ansible-playbook or its worker is killed."""
        return os.getppid() == worker and (playbook is None or playbook.is_alive())

    def take_hosts() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C would print a traceback from each process.
        while is_wanted():
            with taken.get_lock():
                index, taken.value = taken.value, taken.value + 1
            if index >= len(hosts.batch):
                return
            host = hosts.batch[index]
            _work_on(action, hosts[host], work, files[host], is_wanted)

    processes = [
        forking.Process(target=take_hosts) for _ in range(min(context.CLIARGS["forks"], len(hosts.batch)))
    ]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join()
    finally:
        for process in processes:
            if process.is_alive():
                process.terminate()
    saved = {host: str(file) for host, file in files.items() if file.exists()}
    quiet = [host for host, file in files.items() if file.with_suffix(".quiet").exists()]
    return {"changed": False, "files": saved, "quiet": [] if Display().verbosity else quiet}


def _work_on(
    action: ModuleRunner, variables: TaskVariables, work: Work, file: Path, is_wanted: Callable[[], bool]
) -> None:
    results: dict[str, Obj] = {}
    action.templar.available_variables = variables.raw
    try:
        is_local = variables.get("ansible_connection", "local") in ("local", "ansible.builtin.local")
        if not (is_local and not variables.get("ansible_become") and action.runs_in_process(variables)):
            return
        for name, result in work(variables):
            results[name] = result
            # Saved after each task and in one step, so that a crash hides no change that was made.
            file.with_suffix(".new").write_text(json.dumps(results))
            file.with_suffix(".new").replace(file)
            if not is_wanted():
                return
    except (Failure, AnsibleError):
        return  # The host's own task meets the same mistake, and reports it.
    if results and not any(
        one.get(key) for one in results.values() for key in ("changed", "failed", "warnings")
    ):
        file.with_suffix(".quiet").touch()
