"""Replace a template's placeholders, in one pass. Pure. Private to the collection."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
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
_PLACEHOLDER = re.compile(rf"^(?P<indent> +)\$\{{COMPUTED_ENV_VARS\}}|\$\{{(?P<name>{VARIABLE_NAME})\}}", re.MULTILINE)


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
            "COMPUTED_ENV_VARS": self._env_block(_UPSTREAM_INDENT),
        }

    def render(self, template: str) -> str:
        # Measured first: a short template can repeat a long value often enough to exhaust memory.
        size_of = functools.lru_cache(maxsize=None)(byte_size)
        size = byte_size(template)
        for match in _PLACEHOLDER.finditer(template):
            self._require_value(match["name"] or "COMPUTED_ENV_VARS")
            if match["indent"]:
                size += self._env_bytes + len(self._env_lines) * (len(match["indent"]) + 1) - 1 - len(match[0])
            elif match["name"] in self._replacements:
                size += size_of(self._replacements[match["name"]]) - len(match[0])
        if size > self._max_bytes:
            raise RenderError(f"renders to {size} bytes, and a ConfigMap holds at most {self._max_bytes}")
        return _PLACEHOLDER.sub(self._replacement, template)

    def _require_value(self, name: str) -> None:
        if name in OPTION_OF and not self._replacements[name]:
            raise RenderError(f"uses ${{{name}}}, but the option {OPTION_OF[name]} is empty or not set")

    def _replacement(self, match: re.Match[str]) -> str:
        return self._env_block(match["indent"]) if match["indent"] else self._replacements.get(match["name"], match[0])

    def _env_block(self, indent: str) -> str:
        return "\n".join(indent + line for line in self._env_lines)


def byte_size(text: str) -> int:
    return len(text.encode())


def uses_addresses(template: str) -> bool:
    return any(f"${{{name}}}" in template for name in ADDRESS_PLACEHOLDERS)
