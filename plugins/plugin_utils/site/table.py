"""Lines for a terminal or a job log."""

from __future__ import annotations

from collections.abc import Sequence

MAX_LINE = 240


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """Two columns of words, then columns of numbers."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(cell.ljust(width) if place < 2 else cell.rjust(width) for place, (cell, width) in enumerate(zip(row, widths)))
        for row in cells
    ]


def one_line(text: str) -> str:
    """Text from a cluster may hold line breaks and a terminal's escape sequences."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: MAX_LINE * 2]).split())
    return line if len(line) <= MAX_LINE else line[: MAX_LINE - 3] + "..."


def first_lines(texts: Sequence[str], limit: int, total: int = 0) -> list[str]:
    more = max(total, len(texts)) - len(texts[:limit])
    return [*map(one_line, texts[:limit]), *([f"... and {more} more"] if more else [])]


def server_lines(servers: Sequence[str]) -> list[str]:
    return [one_line(f"Server: {server}") for server in servers]
