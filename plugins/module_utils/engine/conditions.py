"""Conditions as modules return them."""

from __future__ import annotations

Condition = dict[str, str]


def condition(type_: str, status: bool, reason: str = "", message: str = "") -> Condition:
    """As upstream does, an empty reason or message is left out."""
    fields = {"type": type_, "status": str(status), "reason": reason, "message": message}
    return {key: value for key, value in fields.items() if value}
