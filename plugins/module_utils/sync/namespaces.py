"""What is known about one cluster's namespaces, and which of them a rule selects."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property

from ..kube.errors import Failure
from ..kube.resources import Obj, is_terminating, labels_of
from .patterns import literal_prefix
from .rules import Selection

WORD = r"[A-Za-z]+"


class Namespaces:
    """`seen` holds the namespaces that exist, and a `Failure` for each one that we may not read and so take on trust.

    `unlisted` is why a pattern cannot be expanded, if it cannot. `complete` says that `seen` is the whole cluster.
    """

    def __init__(self, seen: Mapping[str, Obj | Failure], unlisted: Failure | None = None, *, complete: bool = False) -> None:
        self._seen = seen
        self._unlisted = unlisted
        self.complete = complete
        self._selected: dict[Selection, list[str]] = {}
        self._matching: dict[str, list[str]] = {}

    def exists(self, name: str) -> bool:
        return name in self._seen

    def appeared_later(self, name: str) -> bool:
        """For a namespace that holds a copy: whether it is newer than our list, so that no rule has been asked about it."""
        return self.complete and name not in self._seen

    def is_terminating(self, name: str) -> bool:
        namespace = self._seen.get(name)
        return isinstance(namespace, dict) and is_terminating(namespace)

    def select(self, selection: Selection) -> list[str]:
        """Sorted. A named namespace is included even if it is missing. Raises `Failure` where we cannot tell."""
        if selection not in self._selected:
            if self._unlisted and (selection.namespaces is None or selection.namespaces.globs):
                raise self._unlisted
            self._selected[selection] = sorted(
                name
                for name in self._candidates(selection)
                if not selection.exclude.matches(name) and self._has_labels(name, selection)
            )
        return self._selected[selection]

    def matching(self, pattern: str) -> list[str]:
        """The namespaces that a name or glob stands for. An index keeps thousands of rules from each looking at them all."""
        prefix = literal_prefix(pattern)
        if prefix == pattern:
            return [pattern] if self.exists(pattern) else []
        if pattern not in self._matching:
            start, end = bisect_left(self._sorted, prefix), bisect_left(self._sorted, prefix + "~")
            self._matching[pattern] = [name for name in self._sorted[start:end] if fnmatchcase(name, pattern)]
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
        return set(re.findall(WORD, " ".join(text or "" for label in self._by_label if label for text in label)))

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
        return [*labelled, *self._by_label.get(None, ())]

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._seen)

    @cached_property
    def _by_label(self) -> dict[tuple[str, str | None] | None, list[str]]:
        """Namespaces with unknown labels stand under None."""
        index: dict[tuple[str, str | None] | None, list[str]] = {}
        for name, namespace in self._seen.items():
            if isinstance(namespace, Failure):
                index.setdefault(None, []).append(name)
            for key, value in self.labels(name).items():
                index.setdefault((key, value), []).append(name)
                index.setdefault((key, None), []).append(name)
        return index
