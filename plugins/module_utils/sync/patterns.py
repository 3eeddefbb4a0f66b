"""Lists of names and shell globs."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ..engine.names import check_namespace, quoted
from ..kube.errors import InvalidInput

_WILDCARD = re.compile(r"[*?\[]")
_NAMESPACE_GLOB = re.compile(r"(?:[-a-z0-9*?]|\[!?[-a-z0-9]+\])+")
_MAX_GLOB_LENGTH = 317  # The longest label or annotation key.


@dataclass(frozen=True)
class Patterns:
    names: frozenset[str] = frozenset()
    globs: tuple[str, ...] = ()

    def matches(self, text: str) -> bool:
        return text in self.names or (bool(self.globs) and self._expression.match(text) is not None)

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self.globs)))


def literal_prefix(glob: str) -> str:
    return _WILDCARD.split(glob, maxsplit=1)[0]


def key_patterns(field: str, texts: Iterable[str]) -> Patterns:
    names, globs = set(), []
    for index, text in enumerate(texts):
        if not 0 < len(text) <= _MAX_GLOB_LENGTH:
            raise InvalidInput(f"{field}[{index}]", f"must have from 1 to {_MAX_GLOB_LENGTH} characters.")
        if _WILDCARD.search(text):
            globs.append(text)
        else:
            names.add(text)
    return Patterns(frozenset(names), tuple(globs))


def namespace_patterns(field: str, texts: list[str]) -> Patterns:
    for index, text in enumerate(texts):
        if not _WILDCARD.search(text):
            check_namespace(f"{field}[{index}]", text)
        elif not _NAMESPACE_GLOB.fullmatch(text):
            # Such a pattern would match nothing in silence, and pruning would then remove its copies.
            cause = "can match no namespace; use a shell glob in lower case, such as 'team-*', not a regular expression."
            raise InvalidInput(f"{field}[{index}]", f"{quoted(text)} {cause}")
    return key_patterns(field, texts)
