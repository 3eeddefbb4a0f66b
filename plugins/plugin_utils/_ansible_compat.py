"""Every use of Ansible's private names on the controller. Look here first when ansible-core changes."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.plugins.lookup import LookupBase
from ansible.utils.unsafe_proxy import wrap_var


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


class Action(ActionBase):
    """An action plugin that works on the controller. A subclass implements `perform`."""

    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict | None = None) -> dict:
        super().run(tmp, task_vars)
        return self.perform(task_vars or {})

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
