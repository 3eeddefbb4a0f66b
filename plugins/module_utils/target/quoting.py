"""Double-quote text as Go's %q does.

The result is a YAML scalar that Go, libyaml and PyYAML all read back unchanged. JSON quoting is not: Go refuses its
surrogate pairs, and a raw U+0085 is read as a line break.
"""

from __future__ import annotations

import re
import unicodedata

_ENV_LINE = re.compile(r'(?:- name|  value): ".*"')
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\a": "\\a", "\b": "\\b", "\t": "\\t", "\n": "\\n", "\v": "\\v", "\f": "\\f", "\r": "\\r"}


def quote(text: str) -> str:
    return '"' + "".join(map(_escape, text)) + '"'


def quoted_alike(one: str, other: str) -> bool:
    """Whether two renderings differ at most in how two Pythons quote `env`: the older one escapes characters that it lacks."""
    if one == other or (one.isascii() and other.isascii()):
        return one == other
    return _ENV_LINE.sub(_with_recent_escaped, one) == _ENV_LINE.sub(_with_recent_escaped, other)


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
