"""Runs a module's own code inside the Ansible worker, which saves shipping and starting it."""

from __future__ import annotations

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..module_utils.engine.entry import Entry, Progress
from ..module_utils.engine.names import UNQUOTED
from ..module_utils.kube.resources import Obj
from ..module_utils.runner.execute import execute


def run_in_process(
    entry: Entry,
    arguments: Mapping[str, Any],
    *,
    check_mode: bool = False,
    diff: bool = False,
    environment: Mapping[str, str] | None = None,
    files: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Obj:
    return execute(
        entry,
        plain(arguments),
        check_mode=check_mode,
        diff=diff,
        environment=environment or {},
        files=files or {},
        progress=progress or Progress(),
    )


def plain(value: Any, *, verbatim: bool = False) -> Any:
    """The value as a module would receive it: JSON types, without Ansible's string subclasses, dates or vault objects."""
    return json.loads(json.dumps(value, default=_verbatim if verbatim else _encodable))


def variable_value(templar: Any, task_vars: Mapping[str, Any], name: str) -> Any:
    """A variable's value as plain data; None if it is not set."""
    # Inside a mapping, since `omit` is an error on its own.
    return plain(templar.template({name: task_vars[name]})).get(name) if name in task_vars else None


def _verbatim(value: Any) -> Any:
    """YAML has one spelling for a date, but many for a time, and the one that was typed is gone."""
    return UNQUOTED if isinstance(value, datetime.datetime) else _encodable(value)


def _encodable(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping):
        return dict(value)
    # An inline vault value is a sequence of characters to isinstance, and gives its plain text to str().
    return list(value) if isinstance(value, (Sequence, set)) and not hasattr(value, "splitlines") else str(value)
