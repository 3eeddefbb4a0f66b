"""Applies the variable `reconcile_kube_connection` to a task's arguments."""

from __future__ import annotations

from typing import Any

from ..module_utils._runner import validate
from ..module_utils.kube.errors import InvalidInput
from ..module_utils.kube.resources import Obj
from ..module_utils.kube.settings import CONNECTION_OPTIONS, SERVER_OPTIONS, given_settings, merge_settings
from .task_variables import TaskVariables

_VARIABLE = "reconcile_kube_connection"
_SPELLINGS = {spelling for name, option in CONNECTION_OPTIONS.items() for spelling in (name, *option.get("aliases", ()))}
_WITHOUT_DEFAULTS = {name: {**option, "default": None} for name, option in CONNECTION_OPTIONS.items()}


def shared_connection(variables: TaskVariables) -> Any:
    shared = variables.get(_VARIABLE, default={})
    if shared is None:
        # Taking it for unset would send the run to the default cluster.
        raise InvalidInput(_VARIABLE, "has no value. Indent its options below it, or leave it out.")
    return shared


def with_shared_connection(arguments: Obj, shared: Any, *, in_our_role: bool) -> Obj:
    """It binds our roles and playbooks, and fills in any other task that has no kubeconfig or host of its own."""
    names_a_server = any(arguments.get(name) is not None for name in ("kubeconfig", "host"))
    if shared == {} or (names_a_server and not in_our_role):
        return arguments
    if not isinstance(shared, dict):
        raise InvalidInput(_VARIABLE, "must be a mapping of connection options.")
    shared = given_settings(validate(_WITHOUT_DEFAULTS, shared, _VARIABLE), f"{_VARIABLE}.")
    own = given_settings(validate(_WITHOUT_DEFAULTS, {name: value for name, value in arguments.items() if name in _SPELLINGS}))
    if in_our_role and not shared.keys().isdisjoint(SERVER_OPTIONS):
        # Whatever else module_defaults put here belongs to another server.
        connection = {**{name: value for name, value in own.items() if "default" in CONNECTION_OPTIONS[name]}, **shared}
    else:
        connection = merge_settings(own, shared)
    return {**{name: value for name, value in arguments.items() if name not in _SPELLINGS}, **connection}
