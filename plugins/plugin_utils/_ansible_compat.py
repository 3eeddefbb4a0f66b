"""Every use of Ansible's private names. Look here first when ansible-core changes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.plugins.lookup import LookupBase
from ansible.utils.unsafe_proxy import wrap_var

from ..module_utils._kube.errors import Failure


def mark_unsafe(value: Any) -> Any:
    """The value, with its strings marked so that Ansible never evaluates them as Jinja."""
    return wrap_var(value)


def unsafe_in_json(text: str) -> dict:
    """How a JSON file of variables marks a string that Ansible must not evaluate."""
    return {"__ansible_unsafe": text}


class Lookup(LookupBase):
    @property
    def loader(self) -> Any:
        return self._loader

    @property
    def templar(self) -> Any:
        return self._templar


class Action(ActionBase):
    """An action plugin that works on the controller. A subclass's `perform` may raise `Failure`."""

    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict | None = None) -> dict:
        super().run(tmp, task_vars)
        try:
            return self.perform(task_vars or {})
        except Failure as failure:
            return {"changed": False, "failed": True, "reason": str(failure.reason), "msg": failure.message}

    def perform(self, task_vars: dict) -> dict:
        raise NotImplementedError

    @property
    def task(self) -> Any:
        return self._task

    @property
    def templar(self) -> Any:
        return self._templar

    @property
    def playbook_dir(self) -> str:
        return self._loader.get_basedir()

    def decrypt(self, vaulted: bytes) -> bytes:
        return self._loader._vault.decrypt(vaulted)

    def variables_of(self, host: str | None, task_vars: Mapping[str, Any]) -> tuple[Any, dict]:
        """A templar, and the variables that this task would have on `host`. With None, those of the play.

        `hostvars` would not do: it lacks the variables of the play and of an import_playbook.
        """
        manager = self._task.get_variable_manager()
        variables = manager.get_vars(
            play=self._task.get_play(),
            host=host and manager._inventory.get_host(host),
            task=self._task if host else None,
            _hosts=task_vars["ansible_play_batch"],
            _hosts_all=task_vars["ansible_play_hosts_all"],
        )
        variables["ansible_search_path"] = task_vars["ansible_search_path"]
        return self._templar.copy_with_new_env(available_variables=variables), variables

    def inventory_files(self, task_vars: Mapping[str, Any]) -> list[str]:
        """The inventories in YAML or JSON, and the files of group_vars and host_vars that were loaded."""
        sources = [Path(source) for source in task_vars.get("ansible_inventory_sources") or ()]
        inventories = [file for path in sources for file in (path.iterdir() if path.is_dir() else [path])]
        return [
            *(str(file) for file in inventories if file.suffix in (".yml", ".yaml", ".json")),
            *(file for file in self._loader._FILE_CACHE if {"group_vars", "host_vars"} & {*Path(file).parts}),
        ]


class ModuleAction(Action):
    """An action plugin that can also ship a module to the task's host and run it there."""

    _requires_connection = True

    def run(self, tmp: None = None, task_vars: dict | None = None) -> dict:
        self._supports_async = True  # ansible-core 2.15 resets the class attribute on the instance.
        try:
            return super().run(tmp, task_vars)
        finally:
            if not self._task.async_val:
                self._remove_tmp_path(self._connection._shell.tmpdir)

    @property
    def connection(self) -> Any:
        return self._connection

    def execute_module(self, name: str, arguments: dict, task_vars: dict) -> dict:
        return self._execute_module(name, arguments, task_vars=task_vars, wrap_async=self._task.async_val)

    def task_environment(self) -> dict:
        """The `environment` keyword of the task, merged with those of its block and play."""
        environment: dict = {}
        super()._compute_environment_string(environment)
        return environment

    def command_line_environment(self) -> dict:
        """The variables that Ansible sets on the command line of a shipped module."""
        raise NotImplementedError

    def _compute_environment_string(self, raw_environment_out: dict | None = None) -> str:
        environment = self.command_line_environment()
        if raw_environment_out is not None:
            raw_environment_out.update(environment)
        return self._connection._shell.env_prefix(**environment)
