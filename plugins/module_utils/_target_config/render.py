"""Replaces the placeholders of templates, in one pass. Pure."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence

from .._etcd.revisions import PLACEHOLDER
from .._kube.errors import InvalidInput
from .spec import OPTION_OF, Template, Values
from .validate import check_syntax

CONFIG_MAP_BYTES = 1024 * 1024
MAX_TOTAL_BYTES = 64 * CONFIG_MAP_BYTES
DEBUG_LEVELS = ("Debug", "Trace", "TraceAll")
LOG_LEVELS = ("Normal", *DEBUG_LEVELS)
ADDRESS_PLACEHOLDERS = ("LISTEN_ON_ALL_IPS", "LOCALHOST_IP")
_ADDRESSES = {"ipv4": ("0.0.0.0", "127.0.0.1"), "ipv6": ("[::]", "[::1]")}
_UPSTREAM_INDENT = " " * 6
_ENV = "COMPUTED_ENV_VARS"
_ENV_LINE = re.compile(r'(?:- name|  value): ".*"')
_NO_CONTENT = re.compile(r"(?:---|\.\.\.)?\s*(?:#.*)?")
_ESCAPES = {
    '"': '\\"',
    "\\": "\\\\",
    "\a": "\\a",
    "\b": "\\b",
    "\t": "\\t",
    "\n": "\\n",
    "\v": "\\v",
    "\f": "\\f",
    "\r": "\\r",
}


def render_all(
    templates: Sequence[Template], values: Values, common_keys: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """The data of each ConfigMap, by name. If one template is wrong, it refuses them all."""
    renderer = Renderer(values, CONFIG_MAP_BYTES)
    rendered: dict[str, str] = {}  # Entries that share a template share one copy of its rendering.
    data: dict[str, dict[str, str]] = {}
    total = 0
    for template in templates:
        subject = f"{template.field} ({template.name}, key {template.key})"
        if template.text not in rendered:
            rendered[template.text] = renderer.render(subject, template.text)
        text = rendered[template.text]
        if not text.strip():
            raise InvalidInput(subject, "renders to blank text; give its variables a value.")
        if template.key == "pod.yaml" and all(map(_NO_CONTENT.fullmatch, text.splitlines())):
            raise InvalidInput(subject, "holds only comments. If it is not a pod, give it another key.")
        total += byte_size(text)
        if total > MAX_TOTAL_BYTES:
            raise InvalidInput(
                "configmaps", f"render to more than the limit of {MAX_TOTAL_BYTES >> 20} MiB for one task."
            )
        check_syntax(subject, template.key, text, secret=bool(values.env or values.variables))
        data.setdefault(template.name, dict(common_keys))[template.key] = text
    for name, content in data.items():
        size = sum(map(byte_size, content.values()))
        if size > CONFIG_MAP_BYTES:
            raise InvalidInput(
                "configmaps",
                f"{name} renders to {size} bytes, and a ConfigMap holds at most {CONFIG_MAP_BYTES}.",
            )
    return data


class Renderer:
    """Renders any number of templates with one set of values, refusing a result of more than `max_bytes`."""

    def __init__(self, values: Values, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._env_lines = [
            line
            for name, value in sorted(values.env.items())
            for line in (f"- name: {quote(name)}", f"  value: {quote(value)}")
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

    def render(self, subject: str, template: str) -> str:
        pieces = PLACEHOLDER.split(template)  # Text and the names of placeholders, in turn.
        slots = {place: (pieces[place], _env_indent(pieces, place)) for place in range(1, len(pieces), 2)}
        # Measured first: a short template can repeat a long value often enough to exhaust memory.
        size = sum(map(byte_size, pieces[::2])) + sum(
            self._size(subject, name, indent) for name, indent in slots.values()
        )
        if size > self._max_bytes:
            raise InvalidInput(
                subject, f"renders to {size} bytes, and a ConfigMap holds at most {self._max_bytes}."
            )
        for place, (name, indent) in slots.items():
            pieces[place] = (
                f"\n{indent}".join(self._env_lines)
                if indent
                else self._replacements.get(name, f"${{{name}}}")
            )
        return "".join(pieces)

    def _size(self, subject: str, name: str, indent: str) -> int:
        if name in OPTION_OF and not self._replacements[name].strip():
            raise InvalidInput(
                subject, f"uses ${{{name}}}, but the option {OPTION_OF[name]} is empty or not set."
            )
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


def quote(text: str) -> str:
    """Quotes as Go's %q does, which gives a YAML scalar that Go, libyaml and PyYAML all read back unchanged.

    JSON quoting does not: Go refuses its surrogate pairs, and a raw U+0085 is read as a line break.
    """
    return '"' + "".join(map(_escape, text)) + '"'


def quoted_alike(one: str, other: str) -> bool:
    """Whether two renderings differ only in the recent characters of `env`, which an older Python escapes."""
    if one == other or (one.isascii() and other.isascii()):
        return one == other
    return portable(one) == portable(other)


def portable(rendering: str) -> str:
    """The rendering as every version of Python would give it."""
    return _ENV_LINE.sub(_with_recent_escaped, rendering)


def _with_recent_escaped(line: re.Match[str]) -> str:
    # Unicode 3.2 is the one table that every Python has.
    return "".join(_code_of(one) if unicodedata.ucd_3_2_0.category(one) == "Cn" else one for one in line[0])


def _escape(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    return character if character.isprintable() else _code_of(character)


def _code_of(character: str) -> str:
    code = ord(character)
    if code < 0x80:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
