"""Finds the parts of a rule's destination that match nothing, as a typo or an empty variable would."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Set
from functools import lru_cache
from string import ascii_lowercase
from typing import Callable, NamedTuple

from .._engine.names import quoted
from .._engine.selectors import Requirement
from .namespaces import WORD, Namespaces
from .spec import Rule, Spec


class Unmatched(NamedTuple):
    field: str
    text: str  # The glob, selector or label. Empty where the option is an empty list.
    # Whether the rule may select this namespace once the part is corrected.
    may_mean: Callable[[str], bool] = lambda _namespace: True

    def __str__(self) -> str:
        return f"{self.field} ({quoted(self.text) if self.text else 'an empty list'})"


def unmatched_parts(spec: Spec, rule: Rule, namespaces: Namespaces, *, selects_any: bool) -> list[Unmatched]:
    """What makes the rule select less in this cluster than its author may think."""
    place, patterns, selector = (
        f"{rule.field}.destination",
        rule.selection.namespaces,
        rule.selection.selector,
    )
    parts = []
    if patterns:
        idle = [glob for glob in patterns.globs if not any(map(spec.allows, namespaces.matching(glob)))]
        if rule.absent:  # Any other rule fails at a missing namespace.
            idle += sorted(name for name in patterns.names if not namespaces.exists(name))
        parts += [
            Unmatched(f"{place}.namespaces", text, lambda name: not patterns.matches(name)) for text in idle
        ]
    for requirement in selector.requirements if selector else ():
        if requirement.operator == "in" and selects_any:
            parts += _unmatched_values(f"{place}.namespace_selector", requirement, namespaces)
    if selects_any:
        return parts
    if patterns and not (patterns.names or patterns.globs):
        return [Unmatched(f"{place}.namespaces", "")]
    if patterns and len(parts) == len(patterns.names) + len(patterns.globs):
        return [Unmatched(part.field, part.text) for part in parts]
    if selector:
        return [*parts, Unmatched(f"{place}.namespace_selector", selector.text)]
    texts = ", ".join([*sorted(patterns.names), *patterns.globs]) if patterns else ""
    return [*parts, Unmatched(f"{place}.namespaces, less exclude and the source", texts)]


def _unmatched_values(field: str, requirement: Requirement, namespaces: Namespaces) -> Iterator[Unmatched]:
    def has_another_value(name: str) -> bool:
        labels = namespaces.labels(name)
        return requirement.key in labels and not requirement.matches(labels)

    for value in sorted(requirement.values):
        if not namespaces.labelled(requirement.key, value):
            yield Unmatched(field, f"{requirement.key}={value}", has_another_value)


def meant_to_exclude(rule: Rule, clusters: Mapping[str, Namespaces]) -> dict[tuple[str, str], str]:
    """The clusters and namespaces that a mistyped exclusion would let a rule reach, each with what is wrong.

    Excluding what does not exist is common and harmless. So an exclusion counts as mistyped only if it
    matches nothing in any of the rule's clusters, and would match once a single letter is corrected.
    """
    found: dict[tuple[str, str], str] = {}
    for option, text in rule.selection.exclusions():
        if any(_matching(known, option, text) for known in clusters.values()):
            continue
        for cluster, known in clusters.items():
            for correction in _corrections(
                text, known.words_in_names if option == "exclude" else known.words_in_labels
            ):
                cause = (
                    f"{rule.field}.destination.{option}: {quoted(text)} matches no namespace."
                    f" Did you mean {correction}?"
                )
                found.update({(cluster, name): cause for name in _matching(known, option, correction)})
    return found


def _matching(namespaces: Namespaces, option: str, text: str) -> list[str]:
    return namespaces.matching(text) if option == "exclude" else namespaces.labelled(*text.split("="))


def _corrections(text: str, known_words: Set[str]) -> Iterator[str]:
    """The text with one of its words replaced by a known word that is one typo away."""
    for word in re.finditer(WORD, text):
        for other in sorted((_one_typo_away(word[0].lower()) & known_words) - {word[0]}):
            yield text[: word.start()] + other + text[word.end() :]


@lru_cache(maxsize=256)
def _one_typo_away(word: str) -> set[str]:
    """Short words, and those with another first letter, are left out: dev and def, test and west."""
    cuts = [(word[:index], word[index:]) for index in range(len(word) + 1)]
    words = {word}
    if len(word) >= 3:
        words.update(head + tail[1] + tail[0] + tail[2:] for head, tail in cuts if len(tail) > 1)
        words.update(head + letter + tail for head, tail in cuts for letter in ascii_lowercase)
    if len(word) >= 4:
        words.update(head + tail[1:] for head, tail in cuts)
        words.update(head + letter + tail[1:] for head, tail in cuts[1:] for letter in ascii_lowercase)
    return words
