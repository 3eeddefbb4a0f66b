"""How a playbook ends: the lines of its table, its statistics and its verdict."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..module_utils._kube.resources import Obj

MAX_LINE = 240


class Summary(NamedTuple):
    table: list[str]
    stats: Obj
    failure: str  # Empty if the run passed.

    def as_result(self, statistic: str) -> Obj:
        """Ansible publishes `ansible_stats` from any task's result, which saves a task for set_stats."""
        stats = {"data": {statistic: self.stats}, "per_host": False, "aggregate": False}
        return {"table": self.table, "failure": self.failure, "ansible_stats": stats}


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """Two columns of words, then columns of numbers."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(
            cell.ljust(width) if place < 2 else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths))
        )
        for row in cells
    ]


def one_line(text: str, limit: int = MAX_LINE) -> str:
    """Text from a cluster may hold line breaks and a terminal's escape sequences."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: limit * 2]).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def first_lines(texts: Sequence[str], limit: int, total: int = 0) -> list[str]:
    """`total` is how many there are in all, if `texts` holds only the first of them."""
    more = max(total, len(texts)) - len(texts[:limit])
    return [*map(one_line, texts[:limit]), *([f"... and {more} more"] if more else [])]


def server_lines(servers: Sequence[str]) -> list[str]:
    return [one_line(f"Server: {server}") for server in servers]


def servers_of(results: Iterable[Obj]) -> list[str]:
    return sorted({result["server"] for result in results if result.get("server")})


def subject(entry: Mapping[str, Any]) -> str:
    """Names an object of a result, as the modules' own messages do."""
    location = "/".join(filter(None, (entry.get("namespace"), entry.get("name"))))
    return " ".join(
        filter(None, (entry.get("kind"), location, entry.get("cluster") and f"in cluster {entry['cluster']}"))
    )
