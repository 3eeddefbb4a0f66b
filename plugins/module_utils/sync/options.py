"""The argument specs of resource_sync and resource_sync_info."""

from __future__ import annotations

from typing import Any

from ..engine.entry import NARROWS
from ..engine.operator import OPERATOR_OPTION
from ..engine.ownership import ON_CONFLICT_OPTION
from ..kube.settings import CONNECTION_OPTIONS

_TEXT = {"type": "str"}
_TEXTS = {"type": "list", "elements": "str"}
_KIND = {"type": "str", "choices": ["Secret", "ConfigMap"]}
_STATE = {"type": "str", "choices": ["present", "absent"], "default": "present"}
_ON_MISSING_SOURCE = {"type": "str", "choices": ["fail", "keep", "delete"], "default": "fail"}
_ON_CONFLICT = {**ON_CONFLICT_OPTION, "choices": [*ON_CONFLICT_OPTION["choices"], "adopt_if_equal"]}


def _inherited(option: dict[str, Any]) -> dict[str, Any]:
    """The option without its default, where the task's value applies."""
    return {key: value for key, value in option.items() if key != "default"}


_RULE = {
    "kind": {**_KIND, "required": True},
    "state": _STATE,
    "source": {
        "type": "dict",
        "options": {"namespace": {**_TEXT, "required": True}, "name": {**_TEXT, "required": True}, "cluster": _TEXT},
    },
    "destination": {
        "type": "dict",
        "required": True,
        "options": {
            "namespaces": {**_TEXTS, **NARROWS},
            "exclude": _TEXTS,
            "namespace_selector": {**_TEXT, **NARROWS},
            "name": _TEXT,
            "kind": _KIND,
            "clusters": _TEXTS,
        },
    },
    "include_keys": {**_TEXTS, **NARROWS, "no_log": False},
    "rename_keys": {"type": "dict", "no_log": False},
    "labels": {"type": "dict"},
    "annotations": {"type": "dict"},
    "copy_labels": _TEXTS,
    "copy_annotations": _TEXTS,
    "on_missing_source": _inherited(_ON_MISSING_SOURCE),
    "on_conflict": _inherited(_ON_CONFLICT),
    "allow_empty": {"type": "bool", "default": False},
    "restart_consumers": {"type": "bool", "default": False},
}
_CLUSTER = {"name": {**_TEXT, "required": True}, **{name: _inherited(option) for name, option in CONNECTION_OPTIONS.items()}}

_SHARED = {
    "rules": {"type": "list", "elements": "dict", "options": _RULE, "context": {"most": 10_000}},
    "sync_set": _TEXT,
    "allowed_namespaces": {**_TEXTS, **NARROWS},
    "on_missing_source": _ON_MISSING_SOURCE,
    "on_conflict": _ON_CONFLICT,
    "clusters": {"type": "list", "elements": "dict", "options": _CLUSTER, "context": {"most": 500}},
}
SYNC_OPTIONS = {
    **_SHARED,
    "state": _STATE,
    "prune": {"type": "bool", "default": False},
    "prune_limit": {"type": "int", "default": 25},
    "operator": OPERATOR_OPTION,
}
INFO_OPTIONS = {**_SHARED, "prune": {"type": "bool"}}
