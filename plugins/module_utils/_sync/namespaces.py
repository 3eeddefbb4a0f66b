"""Patterns and selectors for namespaces, and the namespaces of one cluster that they match."""

from __future__ import annotations

import fnmatch
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .._engine.names import check_name, check_namespace, grouped, quoted
from .._engine.selectors import Selector
from .._kube.errors import Failure, InvalidInput
from .._kube.resources import Obj, is_terminating, labels_of

WORD = r"[A-Za-z]+"
_WILDCARD = re.compile(r"[*?\[]")
_NAMESPACE_GLOB = re.compile(r"(?:[-a-z0-9*?]|\[!?[-a-z0-9]+\])+")
_MAX_GLOB_LENGTH = 317  # The longest label or annotation key.


@dataclass(frozen=True)
class Patterns:
    names: frozenset[str] = frozenset()
    globs: tuple[str, ...] = ()

    def matches(self, text: str) -> bool:
        return text in self.names or (bool(self.globs) and self._expression.match(text) is not None)

    def may_overlap(self, other: Patterns) -> bool:
        """False only if no text can match both."""
        if any(map(self.matches, other.names)) or any(map(other.matches, self.names)):
            return True
        return any(_may_match_alike(one, another) for one in self.globs for another in other.globs)

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self.globs)))


def _may_match_alike(glob: str, other: str) -> bool:
    """Judged by the plain text before the first wildcard, and after the last."""
    one, another = (re.split(r"[*?\[\]]", text) for text in (glob, other))
    starts_fit = all(a == b for a, b in zip(one[0], another[0]))
    return starts_fit and all(a == b for a, b in zip(reversed(one[-1]), reversed(another[-1])))


def key_patterns(field: str, texts: list[str]) -> Patterns:
    for index, text in enumerate(texts):
        if not 0 < len(text) <= _MAX_GLOB_LENGTH:
            raise InvalidInput(f"{field}[{index}]", f"must have from 1 to {_MAX_GLOB_LENGTH} characters.")
    globs = tuple(filter(_WILDCARD.search, texts))
    return Patterns(frozenset(texts).difference(globs), globs)


def namespace_patterns(field: str, texts: list[str]) -> Patterns:
    for index, text in enumerate(texts):
        if not _WILDCARD.search(text):
            check_namespace(f"{field}[{index}]", text)
        elif not _NAMESPACE_GLOB.fullmatch(text):
            # Such a pattern would silently match nothing, and pruning would then remove its copies.
            advice = "use a shell glob in lower case, such as 'team-*', not a regular expression."
            raise InvalidInput(f"{field}[{index}]", f"{quoted(text)} can match no namespace; {advice}")
    return key_patterns(field, texts)


def account_patterns(field: str, texts: list[str]) -> Patterns:
    for index, text in enumerate(texts):
        if not _WILDCARD.search(text):
            check_name(f"{field}[{index}]", text)
        elif not _NAMESPACE_GLOB.fullmatch(text.replace(".", "-")) or ".*" in text:
            advice = "use a shell glob in lower case, such as 'builder-*', not a regular expression."
            raise InvalidInput(f"{field}[{index}]", f"{quoted(text)} is not a pattern for names; {advice}")
    return key_patterns(field, texts)


class Selection(NamedTuple):
    """Which namespaces a rule means."""

    namespaces: Patterns | None
    selector: Selector | None = None
    exclude: Patterns = Patterns()

    @property
    def names(self) -> frozenset[str]:
        return self.namespaces.names if self.namespaces else frozenset()

    @property
    def is_open_ended(self) -> bool:
        """Whether expanding it needs a list of the cluster's namespaces."""
        return self.namespaces is None or bool(self.namespaces.globs)

    @property
    def is_plain(self) -> bool:
        return self.selector is None and not self.is_open_ended

    def exclusions(self) -> Iterator[tuple[str, str]]:
        """Each option that keeps namespaces out, with a name, a glob, a label's key, or key=value."""
        yield from (("exclude", text) for text in (*sorted(self.exclude.names), *self.exclude.globs))
        for key, operator, values in self.selector.requirements if self.selector else ():
            if operator == "absent":
                yield "namespace_selector", key
            elif operator == "notin":
                yield from (("namespace_selector", f"{key}={value}") for value in sorted(values))

    def may_select(self, namespace: str) -> bool:
        """Judged by the name alone, so the selector may still leave it out."""
        return (self.namespaces is None or self.namespaces.matches(namespace)) and not self.exclude.matches(
            namespace
        )


class Namespaces:
    """`seen` has the namespaces that exist, and a `Failure` for each that we may not read.

    `unlisted` is why patterns cannot be expanded, if they cannot. `complete` says that `seen` is all of them.
    """

    def __init__(
        self, seen: Mapping[str, Obj | Failure], unlisted: Failure | None = None, *, complete: bool = False
    ) -> None:
        self._seen = seen
        self._unlisted = unlisted
        self.complete = complete
        self._selected: dict[Selection, list[str]] = {}
        self._matching: dict[str, list[str]] = {}

    def exists(self, name: str) -> bool:
        return name in self._seen

    def appeared_later(self, name: str) -> bool:
        """Whether a namespace that holds a copy is newer than our list, so that no rule was matched to it."""
        return self.complete and name not in self._seen

    def is_terminating(self, name: str) -> bool:
        namespace = self._seen.get(name)
        return isinstance(namespace, dict) and is_terminating(namespace)

    def created_at(self, name: str) -> str | None:
        namespace = self._seen.get(name)
        return namespace["metadata"].get("creationTimestamp") if isinstance(namespace, dict) else None

    def select(self, selection: Selection, among: Iterable[str] | None = None) -> list[str]:
        """Sorted. A named namespace is included even if it is missing. Raises `Failure` if we cannot tell."""
        if self._unlisted and selection.is_open_ended:
            raise self._unlisted
        if among is not None:
            return self._filter(
                selection, (name for name in among if self.exists(name) or name in selection.names)
            )
        if selection not in self._selected:
            self._selected[selection] = self._filter(selection, self._candidates(selection))
        return self._selected[selection]

    def _filter(self, selection: Selection, names: Iterable[str]) -> list[str]:
        return sorted(
            name for name in names if selection.may_select(name) and self._has_labels(name, selection)
        )

    def matching(self, pattern: str) -> list[str]:
        """The namespaces that a name or glob stands for. The index keeps thousands of rules fast."""
        prefix = _WILDCARD.split(pattern, maxsplit=1)[0]
        if prefix == pattern:
            return [pattern] if self.exists(pattern) else []
        if pattern not in self._matching:
            start, end = bisect_left(self._sorted, prefix), bisect_left(self._sorted, prefix + "~")
            self._matching[pattern] = [
                name for name in self._sorted[start:end] if fnmatch.fnmatchcase(name, pattern)
            ]
        return self._matching[pattern]

    def labels(self, name: str) -> Mapping[str, str]:
        namespace = self._seen.get(name)
        return labels_of(namespace) if isinstance(namespace, dict) else {}

    def labelled(self, key: str, value: str | None = None) -> list[str]:
        """The namespaces that have the label, with any value if none is given."""
        return self._by_label.get((key, value), [])

    @cached_property
    def words_in_names(self) -> set[str]:
        return set(re.findall(WORD, " ".join(self._seen)))

    @cached_property
    def words_in_labels(self) -> set[str]:
        return set(re.findall(WORD, " ".join(f"{key} {value or ''}" for key, value in self._by_label)))

    def _has_labels(self, name: str, selection: Selection) -> bool:
        namespace = self._seen.get(name)
        if selection.selector is None or namespace is None:
            return True
        if isinstance(namespace, Failure):
            raise namespace
        return selection.selector.matches(labels_of(namespace))

    def _candidates(self, selection: Selection) -> Iterable[str]:
        patterns = selection.namespaces
        if patterns is not None:
            return patterns.names.union(*map(self.matching, patterns.globs))
        requirements = selection.selector.requirements if selection.selector else ()
        narrowing = next((requirement for requirement in requirements if requirement.operator == "in"), None)
        if narrowing is None:
            return self._sorted
        labelled = (name for value in narrowing.values for name in self.labelled(narrowing.key, value))
        return [*labelled, *self._unreadable]

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._seen)

    @cached_property
    def _unreadable(self) -> list[str]:
        return [name for name, namespace in self._seen.items() if isinstance(namespace, Failure)]

    @cached_property
    def _by_label(self) -> dict[tuple[str, str | None], list[str]]:
        """Each label is indexed twice: with its value, and with None for any value."""
        return grouped(
            (label, name)
            for name in self._seen
            for key, value in self.labels(name).items()
            for label in ((key, value), (key, None))
        )
