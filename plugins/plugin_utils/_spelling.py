"""Tells a misspelling of one of our variables from a variable of the user's own."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import SequenceMatcher, get_close_matches

from ..module_utils._kube.settings import CONNECTION_OPTIONS

# These ratios catch a slip of one or two letters, and let a user's own `target_namespace` pass.
_SIMILAR_PREFIX, _SIMILAR_NAME, _SIMILAR_OPTION = 0.88, 0.85, 0.75
_DRY_RUN = ("dryrun", "check", "checkmode")


def complaint(name: str, known: Collection[str], prefixes: Collection[str]) -> str:
    """A sentence if `name`, which is not among the `known` ones, is a near miss of them. Otherwise empty."""
    if name.startswith(("_", "ansible_")):
        return ""
    if name in prefixes:
        return f"{name} is not a variable: write each option at the top level, as {name}_<option>."
    prefix, option = _split(name, prefixes)
    if not prefix:
        meant = _of_another_prefix(name, known)
    elif option in map(_letters, CONNECTION_OPTIONS) and f"{name}s" not in known:
        advice = "the connection is set once for all roles, as in reconcile_kube_connection: {context: east}."
        return f"{name} is not a variable: {advice}"
    elif option in _DRY_RUN:
        return f"{name} is not a variable: run the playbook with --check."
    else:
        meant = _of_the_prefix(name, option, prefix, known)
    return f"{name} is not a variable of reconcile.kube: did you mean {meant}?" if meant else ""


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _split(name: str, prefixes: Collection[str]) -> tuple[str, str]:
    """The prefix that the name begins with, or nearly does, and the letters after it."""
    letters = _letters(name)
    ratio, prefix, length = max(
        (SequenceMatcher(None, letters[:length], _letters(prefix)).ratio(), prefix, length)
        for prefix in prefixes
        for length in range(len(_letters(prefix)) - 1, len(_letters(prefix)) + 2)
    )
    return (prefix, letters[length:]) if ratio >= _SIMILAR_PREFIX else ("", "")


def _of_the_prefix(name: str, option: str, prefix: str, known: Collection[str]) -> str:
    options = {_letters(full.removeprefix(prefix)): full for full in known if full.startswith(prefix)}
    if option in options:
        return options[option]
    words = set(name.split("_"))
    # Whole words around one of our names, as in resource_sync_rules_common, are no slip. But
    # resource_sync_prune_limt is one, of a longer name than resource_sync_prune.
    contained = [full for full in options.values() if set(full.split("_")) < words]
    if contained:
        options = {
            letters: full
            for letters, full in options.items()
            if full not in contained and len(full.split("_")) >= len(name.split("_"))
        }
    if closest := get_close_matches(option, options, n=1, cutoff=_SIMILAR_OPTION):
        return options[closest[0]]
    return next((full for full in options.values() if words <= set(full.split("_"))), "")


def _of_another_prefix(name: str, known: Collection[str]) -> str:
    """Such as cluster_operator_name, which lacks a word of the prefix."""
    if any(f"_{full}_" in f"_{name}_" for full in known):
        return ""
    by_letters = {_letters(full): full for full in known}
    closest = get_close_matches(_letters(name), by_letters, n=1, cutoff=_SIMILAR_NAME)
    return by_letters[closest[0]] if closest else ""
