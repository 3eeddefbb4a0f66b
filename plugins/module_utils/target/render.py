"""Replace a template's placeholders, in one pass. Pure."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .quoting import quote

DEBUG_LEVELS = ("Debug", "Trace", "TraceAll")
LOG_LEVELS = ("Normal", *DEBUG_LEVELS)
ADDRESS_PLACEHOLDERS = ("LISTEN_ON_ALL_IPS", "LOCALHOST_IP")
# The option that gives each placeholder its value.
OPTION_OF = {
    "IMAGE": "image",
    "OPERATOR_IMAGE": "operator_image",
    "VERBOSITY": "log_level",
    "LISTEN_ON_ALL_IPS": "ip_family",
    "LOCALHOST_IP": "ip_family",
    "COMPUTED_ENV_VARS": "env",
}
VARIABLE_NAME = r"[A-Za-z0-9_.-]+"

_ADDRESSES = {"ipv4": ("0.0.0.0", "127.0.0.1"), "ipv6": ("[::]", "[::1]")}
_UPSTREAM_INDENT = " " * 6
_ENV = "COMPUTED_ENV_VARS"
PLACEHOLDER = re.compile(rf"\$\{{({VARIABLE_NAME})\}}")


class RenderError(Exception):
    """The template cannot be rendered with these values."""


@dataclass(frozen=True)
class Values:
    image: str = ""
    operator_image: str = ""
    log_level: str = "Normal"
    ip_family: str = "ipv4"
    env: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)


class Renderer:
    """Renders any number of templates with one set of values, refusing a result of more than `max_bytes`."""

    def __init__(self, values: Values, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._env_lines = [
            line for name, value in sorted(values.env.items()) for line in (f"- name: {quote(name)}", f"  value: {quote(value)}")
        ]
        self._env_bytes = sum(map(byte_size, self._env_lines))
        self._replacements = {
            **values.variables,
            **dict(zip(ADDRESS_PLACEHOLDERS, _ADDRESSES[values.ip_family])),
            "IMAGE": values.image,
            "OPERATOR_IMAGE": values.operator_image,
            "VERBOSITY": "debug" if values.log_level in DEBUG_LEVELS else "info",
            _ENV: "\n".join(_UPSTREAM_INDENT + line for line in self._env_lines),
        }
        self._sizes = {name: byte_size(text) for name, text in self._replacements.items()}

    def render(self, template: str) -> str:
        pieces = PLACEHOLDER.split(template)  # Text and the names of placeholders, in turn.
        slots = {place: (pieces[place], _env_indent(pieces, place)) for place in range(1, len(pieces), 2)}
        # Measured first: a short template can repeat a long value often enough to exhaust memory.
        size = sum(map(byte_size, pieces[::2])) + sum(self._size(name, indent) for name, indent in slots.values())
        if size > self._max_bytes:
            raise RenderError(f"renders to {size} bytes, and a ConfigMap holds at most {self._max_bytes}")
        for place, (name, indent) in slots.items():
            pieces[place] = f"\n{indent}".join(self._env_lines) if indent else self._replacements.get(name, f"${{{name}}}")
        return "".join(pieces)

    def _size(self, name: str, indent: str) -> int:
        if name in OPTION_OF and not self._replacements[name]:
            raise RenderError(f"uses ${{{name}}}, but the option {OPTION_OF[name]} is empty or not set")
        if indent:
            return self._env_bytes + (len(self._env_lines) - 1) * len(f"\n{indent}")
        return self._sizes.get(name, len(f"${{{name}}}"))


def _env_indent(pieces: Sequence[str], place: int) -> str:
    """The spaces before the environment's placeholder, if nothing else precedes it on its line."""
    if pieces[place] != _ENV:
        return ""
    _, line_break, before = pieces[place - 1].rpartition("\n")
    return before if (line_break or place == 1) and not before.strip(" ") else ""


def byte_size(text: str) -> int:
    return len(text.encode())


def uses_addresses(template: str) -> bool:
    return any(f"${{{name}}}" in template for name in ADDRESS_PLACEHOLDERS)
