"""How a run of reconcile.kube.site ends: its table, its counts and its verdict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ...module_utils.engine.change import ACTIONS, SKIPPED, UNCHANGED
from ...module_utils.kube.resources import Obj
from .results import STATUS, servers_of, subject
from .table import first_lines, one_line, server_lines, table

_LINES_PER_ROLE = 4


class Summary(NamedTuple):
    table: list[str]
    stats: Obj
    failure: str  # Empty if the run passed.

    def as_result(self, statistic: str) -> Obj:
        """Ansible publishes `ansible_stats` from any task's result, which saves a task for set_stats."""
        stats = {"data": {statistic: self.stats}, "per_host": False, "aggregate": False}
        return {"table": self.table, "failure": self.failure, "ansible_stats": stats}


def summarize_site(results: Mapping[str, Obj], *, check_mode: bool) -> Summary:
    roles = {
        role: {"result": _verdict(result, check_mode), **{action: result["summary"][action] for action in ACTIONS}}
        for role, result in results.items()
    }
    lines = table(["ROLE", "RESULT", *map(str.upper, ACTIONS)], [[role, *row.values()] for role, row in roles.items()])
    notes = [line for role, result in results.items() for line in _notes(role, result)] + _status_line(results)
    notes += server_lines(servers_of(results.values()))
    failed = [role for role, result in results.items() if result.get("failed")]
    stats = {
        "ok": not failed,
        "changed": any(result["changed"] for result in results.values()),
        "check_mode": check_mode,
        **{action: sum(row[action] for row in roles.values()) for action in ACTIONS},
        "roles": roles,
    }
    return Summary([*lines, "", *notes] if notes else lines, stats, f"Failed: {', '.join(failed)}." if failed else "")


def _status_line(results: Mapping[str, Obj]) -> list[str]:
    result = results.get(STATUS, {})
    states = [
        f"{entry['type']}={entry['status']}" + (" (held back by inertia)" if entry.get("reason") == "WithinInertia" else "")
        for entry in result.get("conditions", [])
        if entry["type"] in ("Available", "Progressing", "Degraded", "Upgradeable")
    ]
    return [one_line(f"Status: {', '.join(states)}")] if states else []


def _verdict(result: Obj, check_mode: bool) -> str:
    if result.get("failed"):
        return "failed"
    if result["changed"]:
        return "would change" if check_mode else "changed"
    if result["summary"][SKIPPED] and not result["summary"][UNCHANGED]:
        return SKIPPED
    return str(result.get("management_state", "ok")).lower()


def _notes(role: str, result: Obj) -> list[str]:
    if result.get("failed"):
        return first_lines([f"{role}: {line}" for line in result["msg"].split("\n")], _LINES_PER_ROLE)
    skipped = [change for change in result["changes"] if change["action"] == SKIPPED]
    texts = [f"{role}: skipped {subject(change)}: {change.get('message', '')}" for change in skipped[:_LINES_PER_ROLE]]
    return first_lines(texts, _LINES_PER_ROLE, result["summary"][SKIPPED])
