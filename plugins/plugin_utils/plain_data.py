"""Turns Ansible's values into what JSON holds."""

from __future__ import annotations

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..module_utils.engine.names import UNQUOTED


def plain(value: Any, *, verbatim: bool = False) -> Any:
    """The value as a module would receive it: JSON types, without Ansible's string subclasses, dates or vault objects."""
    return json.loads(json.dumps(value, default=_verbatim if verbatim else _encodable))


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
