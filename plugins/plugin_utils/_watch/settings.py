"""The variables that only the playbook watch reads."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from ...module_utils._engine.lease import LEASE
from ...module_utils._engine.names import check_name, check_namespace, quoted
from ...module_utils._engine.times import parse_duration
from ...module_utils._kube.errors import InvalidInput
from ...module_utils._kube.resources import Ref
from .._variables import TaskVariables

FOR, LEASE_NAME, LISTEN, RESYNC = (
    f"reconcile_kube_watch_{name}" for name in ("for", "lease", "listen", "resync")
)
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[-\w.]*)):(?P<port>[0-9]{1,5})", re.ASCII)


class Settings(NamedTuple):
    seconds: float
    lease: Ref | None
    listen: tuple[str, int] | None
    resync: float


def read_settings(variables: TaskVariables) -> Settings:
    """An empty text, which is what AWX sends for an unanswered question, counts as unset."""

    def text(name: str) -> str:
        value = variables.get(name)
        if isinstance(value, (bool, dict, list)):
            raise InvalidInput(name, "must be text.")
        return "" if value is None else str(value).strip()

    return Settings(
        _seconds(FOR, text(FOR), least=0) if text(FOR) else math.inf,
        _lease(text(LEASE_NAME)) if text(LEASE_NAME) else None,
        _address(text(LISTEN)) if text(LISTEN) else None,
        _seconds(RESYNC, text(RESYNC) or "10m", least=1),
    )


def _seconds(name: str, text: str, *, least: int) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise InvalidInput(name, f"{error}; write it like 90s, 10m or 1h30m.") from None
    if seconds < least:
        raise InvalidInput(name, f"must be at least {least}s.")
    return seconds


def _lease(text: str) -> Ref:
    namespace, slash, name = text.partition("/")
    if not slash:
        raise InvalidInput(LEASE_NAME, f"{quoted(text)} is not of the form namespace/name.")
    return Ref(LEASE, check_namespace(LEASE_NAME, namespace), check_name(LEASE_NAME, name))


def _address(text: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(text)
    if not parts or not 0 < int(parts["port"]) < 2**16:
        raise InvalidInput(LISTEN, f"{quoted(text)} is not of the form host:port, as in 127.0.0.1:8080.")
    return parts["ipv6"] or parts["host"], int(parts["port"])
