"""Reads a task's variables in Python, and applies `reconcile_kube_connection` to its arguments.

Jinja's `default(omit)` would treat a variable that refers to an undefined one as unset, and so could drop a
limit. Before ansible-core 2.19 it would also turn the number 1.10 into the text 1.1.
"""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._engine.names import UNQUOTED
from ..module_utils._kube.errors import InvalidInput
from ..module_utils._kube.resources import Obj
from ..module_utils._kube.settings import CONNECTION_OPTIONS, SERVER_OPTIONS, given_settings, merge_settings
from ..module_utils._runner import validate
from ._ansible_compat import mark_unsafe

CONNECTION = "reconcile_kube_connection"
_SPELLINGS = {
    spelling for name, option in CONNECTION_OPTIONS.items() for spelling in (name, *option.get("aliases", ()))
}
_WITHOUT_DEFAULTS = {name: {**option, "default": None} for name, option in CONNECTION_OPTIONS.items()}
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
        """The value as plain data. Raises `InvalidInput` if a template in it fails."""
        return self._read(name, verbatim=False).get(name, default)

    def readable(self, name: str) -> Any:
        """Like `get`, but None if a template fails. The role that owns the variable reports that error."""
        try:
            return self.get(name)
        except InvalidInput:
            return None

    def has_template(self, prefix: str) -> bool:
        return any(any(_templates(value)) for name, value in self.raw.items() if name.startswith(prefix))

    def refer_to(self, name: str) -> bool:
        """Whether a template in one of the variables mentions `name`."""
        word = re.compile(rf"\b{re.escape(name)}\b")
        values = (value for key, value in self.raw.items() if key not in ("vars", "hostvars", "groups"))
        return any(word.search(template) for value in values for template in _templates(value))

    def register(self, name: str, result: Obj) -> None:
        """Lets later variables refer to a result, as they could to an earlier task's."""
        self.raw[name] = mark_unsafe(result)
        self._templar.available_variables = self.raw

    def options(self, role: str, names: Iterable[str], verbatim: Collection[str]) -> Obj:
        """Those of a module's options that the role's variables set."""
        return {
            name: value
            for name in names
            for value in self._read(f"{role}_{name}", verbatim=name in verbatim).values()
        }

    def registered(self, name: str) -> Obj:
        """An earlier task's result, which is never evaluated. Empty if the task did not run."""
        result = self.raw.get(name) or {}
        return {} if result.get("skipped") else plain(result)

    def done_ahead(self) -> dict[str, Obj]:
        """This host's results that `work_ahead` has saved, by role or task."""
        file = self.raw.get("_ahead", {}).get("files", {}).get(self.raw["inventory_hostname"])
        return json.loads(Path(file).read_text()) if file else {}

    def _read(self, name: str, *, verbatim: bool) -> Obj:
        """The name with its value, or nothing if it is unset or `omit`."""
        try:
            return plain(self._resolved({name: self.raw[name]}), verbatim=verbatim) if name in self else {}
        except AnsibleError as error:
            # Ansible's own report quotes the lines around the mistake, which may hold credentials.
            undefined = re.search(r"'\w+' is undefined|has no attribute '\w+'", str(error))
            cause = (
                undefined[0]
                if undefined
                else "a template in it fails; print it with ansible.builtin.debug to see why"
            )
            raise InvalidInput(name, f"{cause}.") from None

    def _resolved(self, value: Any, *, evaluate: bool = True) -> Any:
        """Evaluates templates. Ansible walks data slowly, so it gets only strings that look like Jinja."""
        if isinstance(value, dict):
            pairs = ((key, self._resolved(item, evaluate=evaluate)) for key, item in value.items())
            return {key: item for key, item in pairs if item != self._omit}
        if isinstance(value, list):
            items = (self._resolved(item, evaluate=evaluate) for item in value)
            return [item for item in items if item != self._omit]
        if (
            not evaluate
            or isinstance(value, (int, float))
            or (isinstance(value, str) and not _JINJA.search(value))
        ):
            return value
        # The template is wrapped in a mapping, because a bare `omit` is an error. Its result is not
        # evaluated again.
        return self._resolved(
            self._templar.template({"value": value}).get("value", self._omit), evaluate=False
        )


def plain(value: Any, *, verbatim: bool = False) -> Any:
    """The value as a shipped module would receive it: JSON types, without Ansible's own classes or dates."""
    return json.loads(json.dumps(value, default=_verbatim if verbatim else _encodable))


def _verbatim(value: Any) -> Any:
    """Marks an unquoted time for refusal. YAML has parsed it, so the text that the user typed is lost."""
    return UNQUOTED if isinstance(value, datetime.datetime) else _encodable(value)


def _encodable(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping):
        return dict(value)
    # An inline vault value passes for a sequence, but it is a string, and str() decrypts it.
    return (
        list(value) if isinstance(value, (Sequence, set)) and not hasattr(value, "splitlines") else str(value)
    )


def as_bool(value: Any, *, default: bool) -> bool:
    """Takes every spelling that a module's option does. Anything else, such as None, gives the default."""
    try:
        return boolean(value)
    except TypeError:
        return default


def mappings_in(value: Any) -> list[Obj]:
    """The entries of a variable that should be a list of mappings, and that no module has checked yet."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _templates(value: Any) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _templates(item)
    elif isinstance(value, str) and _JINJA.search(value):
        yield value


def shared_connection(variables: TaskVariables) -> Any:
    shared = variables.get(CONNECTION, default={})
    if shared is None:
        # Treating it as unset would send the run to the default cluster.
        raise InvalidInput(CONNECTION, "has no value. Indent its options below it, or leave it out.")
    return shared


def with_shared_connection(arguments: Obj, shared: Any, *, in_our_role: bool) -> Obj:
    """Our roles always use the shared connection. Other tasks do unless they name a kubeconfig or host."""
    names_a_server = any(arguments.get(name) is not None for name in ("kubeconfig", "host"))
    if shared == {} or (names_a_server and not in_our_role):
        return arguments
    if not isinstance(shared, dict):
        raise InvalidInput(CONNECTION, "must be a mapping of connection options.")
    shared = given_settings(validate(_WITHOUT_DEFAULTS, shared, CONNECTION), f"{CONNECTION}.")
    own = given_settings(
        validate(_WITHOUT_DEFAULTS, {name: value for name, value in arguments.items() if name in _SPELLINGS})
    )
    if in_our_role and not shared.keys().isdisjoint(SERVER_OPTIONS):
        # Credentials that came from module_defaults belong to another server, so they are dropped.
        connection = {
            **{name: value for name, value in own.items() if "default" in CONNECTION_OPTIONS[name]},
            **shared,
        }
    else:
        connection = merge_settings(own, shared)
    return {**{name: value for name, value in arguments.items() if name not in _SPELLINGS}, **connection}
