"""How a playbook ends: the lines of its table, its statistics and its verdict."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..module_utils._engine.names import at_most, cut_short, first_few, grouped
from ..module_utils._kube.resources import Obj

MAX_LINE = 240
WHOLE_FAILURE = 2500  # The summary is the only place that prints a failure, so it cuts none short.
NOT_YET: Obj = {"table": [], "failures": {}}  # How a batch ends that is not the last.
_MAX_NOTES = 100


class Note(NamedTuple):
    """A line below the table. `about` is the role or the check, unless the text names its subject."""

    about: str
    text: str
    limit: int = MAX_LINE


class HostSummary(NamedTuple):
    result: str
    counts: dict[str, int]
    rows: dict[str, Obj]  # The result and the counts of each role or check.
    notes: list[Note]
    servers: list[str]
    failure: str  # Empty if the host passed.


class Summary(NamedTuple):
    table: list[str]
    stats: Obj
    hosts: dict[str, Obj]  # The statistics of each host.
    failures: dict[str, str]  # The verdict of each host that failed.
    fleet: bool

    def failing(self, failures: Mapping[str, str]) -> Summary:
        return self._replace(stats={**self.stats, "ok": False}, failures={**self.failures, **failures})

    def as_result(self, statistic: str) -> Obj:
        """Ansible publishes `ansible_stats` from any task's result, which saves a task for set_stats."""
        stats = {"data": {statistic: self.stats}, "per_host": False, "aggregate": False}
        return {"table": self.table, "failures": self.failures, "ansible_stats": stats}


def summarize(
    hosts: Mapping[str, HostSummary], row_name: str, *, fleet: bool, not_run: Sequence[str] = ()
) -> Summary:
    """A fleet has a row for each host. Localhost has one for each role or check, as `row_name` says."""
    first, parts = next(iter(hosts.values())), f"{row_name.lower()}s"
    zeros = dict.fromkeys(first.counts, 0)
    waiting = HostSummary("not run", zeros, {}, [], [], "")
    everyone = {**hosts, **dict.fromkeys(not_run, waiting)}
    by_host = {
        host: {"result": one.result, **one.counts, "server": ", ".join(one.servers), parts: one.rows}
        for host, one in everyone.items()
    }
    failures = {host: one.failure for host, one in hosts.items() if one.failure}
    stats: Obj = {
        "ok": not failures,
        **{key: sum(one.counts[key] for one in hosts.values()) for key in zeros},
    }
    if fleet:
        lines = _table("HOST", by_host, ["result", *zeros, "server"])
        # The hosts that failed come first, so that the limit never hides a failure behind a remark.
        notes = _merged({host: _lines(hosts[host].notes) for host in (*failures, *hosts)})
        if not_run:
            notes.append(f"Not run, because another host failed: {first_few(not_run)}.")
        stats["hosts"] = by_host
    else:
        lines = _table(row_name, first.rows, ["result", *zeros])
        notes = [*_lines(first.notes), *(one_line(f"Server: {server}") for server in first.servers)]
        stats[parts] = first.rows
    return Summary([*lines, "", *notes] if notes else lines, stats, by_host, failures, fleet)


def _table(first_column: str, rows: Mapping[str, Obj], columns: Sequence[str]) -> list[str]:
    header = [first_column, *(column.replace("_", " ").upper() for column in columns)]
    cells = [
        header,
        *([one_line(str(cell)) for cell in (name, *map(row.get, columns))] for name, row in rows.items()),
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(
            cell.ljust(width) if title in (first_column, "RESULT", "SERVER") else cell.rjust(width)
            for title, cell, width in zip(header, row, widths)
        ).rstrip()
        for row in cells
    ]


def _lines(notes: Iterable[Note]) -> list[str]:
    """What several roles say alike, such as that the cluster is down, is said once."""
    about = grouped(((note.text, note.limit), note.about) for note in notes)
    return [
        one_line(prefixed(", ".join(filter(None, dict.fromkeys(names))), text), limit)
        for (text, limit), names in about.items()
    ]


def _merged(lines: Mapping[str, Sequence[str]]) -> list[str]:
    """What several hosts say alike is said once."""
    hosts = grouped((text, host) for host, texts in lines.items() for text in texts)
    merged = [f"[{one_line(first_few(names))}] {text}" for text, names in hosts.items()]
    return at_most(merged, _MAX_NOTES, "... and {} more lines")


def prefixed(*parts: str) -> str:
    """Joins the parts with colons, without a part that the last one already begins with."""
    *prefixes, text = [part for part in parts if part] or [""]
    needed = [prefix for prefix in prefixes if not re.match(rf"{re.escape(prefix)}($|[:_ ,]|\.(\s|$))", text)]
    return ": ".join([*needed, text])


def one_line(text: str, limit: int = MAX_LINE) -> str:
    """Text from a cluster may hold line breaks and a terminal's escape sequences."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: limit * 2]).split())
    return cut_short(line, limit)


def first_notes(about: str, shown: Sequence[Note], total: int) -> list[Note]:
    more = total - len(shown)
    return [*shown, *([Note("", f"{about}: ... and {more:,} more")] if more > 0 else [])]


def servers_of(results: Iterable[Obj]) -> list[str]:
    return sorted({result["server"] for result in results if result.get("server")})


def subject(entry: Mapping[str, Any]) -> str:
    """Names an object of a result, as the modules' own messages do."""
    location = "/".join(filter(None, (entry.get("namespace"), entry.get("name"))))
    return " ".join(
        filter(None, (entry.get("kind"), location, entry.get("cluster") and f"in cluster {entry['cluster']}"))
    )
