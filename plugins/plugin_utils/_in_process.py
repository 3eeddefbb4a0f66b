"""Runs a module's own code inside the Ansible worker, which saves shipping and starting it."""

from __future__ import annotations

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..module_utils._engine.names import UNQUOTED
from ..module_utils._engine.run import Entry, Progress
from ..module_utils._kube.resources import Obj
from ..module_utils._runner import execute


def run_in_process(entry: Entry, arguments: Mapping[str, Any], **settings: Any) -> Obj:
    """`settings` are the keyword arguments of `execute`."""
    defaults: Obj = {
        "check_mode": False,
        "diff": False,
        "environment": {},
        "files": {},
        "progress": Progress(),
    }
    return execute(entry, plain(arguments), **{**defaults, **settings})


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
