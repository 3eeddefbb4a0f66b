"""Reads a task's variables in Python.

Passing one on with Jinja's `default(omit)` would take a variable that refers to an undefined one for unset, and so drop a limit.
Before ansible-core 2.19 it would also turn the number 1.10 into the text 1.1.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.unsafe_proxy import wrap_var

from ..module_utils.kube.errors import InvalidInput
from ..module_utils.kube.resources import Obj
from .plain_data import plain

_JINJA = re.compile(r"\{[{%#]|^#jinja2:")


class TaskVariables:
    def __init__(self, templar: Any, task_vars: Mapping[str, Any]) -> None:
        self._templar = templar
        self.raw = dict(task_vars)
        # Up to ansible-core 2.18, `omit` is a placeholder that stays in the value.
        self._omit = task_vars.get("omit", object())

    def __contains__(self, name: object) -> bool:
        return name in self.raw

    def __iter__(self) -> Iterator[str]:
        return iter(self.raw)

    def get(self, name: str, default: Any = None) -> Any:
        """The value as plain data. Raises `InvalidInput` if it cannot be worked out."""
        return self._read(name, verbatim=False).get(name, default)

    def readable(self, name: str) -> Any:
        """None also for a value that cannot be worked out. The role that it belongs to reports that."""
        try:
            return self.get(name)
        except InvalidInput:
            return None

    def has_template(self, prefix: str) -> bool:
        return any(_has_template(value) for name, value in self.raw.items() if name.startswith(prefix))

    def register(self, name: str, result: Obj) -> None:
        """Lets later variables refer to a result, as they could to an earlier task's."""
        self.raw[name] = wrap_var(result)
        self._templar.available_variables = self.raw

    def options(self, role: str, names: Iterable[str], verbatim: Collection[str]) -> Obj:
        """Those of a module's options that the role's variables set."""
        return {name: value for name in names for value in self._read(f"{role}_{name}", verbatim=name in verbatim).values()}

    def registered(self, name: str) -> Obj:
        """An earlier task's result, which is never evaluated. Empty if the task did not run."""
        result = self.raw.get(name) or {}
        return {} if result.get("skipped") else plain(result)

    def _read(self, name: str, *, verbatim: bool) -> Obj:
        """The name with its value, or nothing if it is unset or `omit`."""
        try:
            return plain(self._resolved({name: self.raw[name]}), verbatim=verbatim) if name in self else {}
        except AnsibleError as error:
            # Ansible's own report quotes the lines around the mistake, which may hold credentials.
            undefined = re.search(r"'\w+' is undefined|has no attribute '\w+'", str(error))
            cause = undefined[0] if undefined else "a template in it fails; print it with ansible.builtin.debug to see why"
            raise InvalidInput(name, f"{cause}.") from None

    def _resolved(self, value: Any, *, evaluate: bool = True) -> Any:
        """Ansible's own walk is far slower, so it gets only what could be a template, and decides on that."""
        if isinstance(value, dict):
            pairs = ((key, self._resolved(item, evaluate=evaluate)) for key, item in value.items())
            return {key: item for key, item in pairs if item != self._omit}
        if isinstance(value, list):
            items = (self._resolved(item, evaluate=evaluate) for item in value)
            return [item for item in items if item != self._omit]
        if not evaluate or isinstance(value, (int, float)) or (isinstance(value, str) and not _JINJA.search(value)):
            return value
        # Inside a mapping, since `omit` is an error on its own. What a template gives is not evaluated again.
        return self._resolved(self._templar.template({"value": value}).get("value", self._omit), evaluate=False)


def _has_template(value: Any) -> bool:
    if isinstance(value, (dict, list)):
        return any(map(_has_template, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_JINJA.search(value))
