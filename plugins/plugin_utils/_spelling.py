"""Refuses a variable that is a misspelt or misplaced one of ours, and lets the user's own pass."""

from __future__ import annotations

import re
from collections.abc import Mapping
from difflib import SequenceMatcher, get_close_matches
from functools import cache

from ..module_utils._kube.errors import Failure
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj
from ..module_utils._kube.settings import CONNECTION_OPTIONS
from ._roles import AUDIT_SKIP, HOSTS, PREFIXES, REPORT, ROLES, SERIAL, entry_of, role_variables
from ._variables import CONNECTION, TaskVariables

_SETTINGS = (
    CONNECTION,
    "reconcile_kube_base_dir",
    "reconcile_kube_in_process",
    HOSTS,
    SERIAL,
    REPORT,
    AUDIT_SKIP,
    *(f"reconcile_kube_watch_{name}" for name in ("for", "lease", "listen", "resync")),
)
# An AWX workflow hands one job's statistics to the next as variables, and an earlier play may have
# left its results.
_OUTPUTS = ("reconcile_kube_site", "reconcile_kube_audit", *(f"{role}_result" for role in ROLES))

# These ratios catch a slip of one or two letters, and let a user's own `target_namespace` pass.
_SIMILAR_PREFIX, _SIMILAR_NAME, _SIMILAR_OPTION = 0.88, 0.85, 0.75
_DRY_RUN = ("dryrun", "check", "checkmode")


def refuse_misspellings(variables: TaskVariables) -> None:
    # A name that a template uses is the user's own, however it is spelt.
    suspects = [name for name in variables if misspelling(name) and not variables.refer_to(name)]
    if complaints := [*map(misspelling, sorted(suspects))] or _misplaced_options(variables):
        raise Failure(Reason.INVALID_INPUT, " ".join(complaints))


@cache  # The hosts of an inventory share most of their names.
def misspelling(name: str) -> str:
    """A sentence if the name resembles one of ours and nothing would read it. Otherwise empty."""
    known = [*_SETTINGS, *(full for names in role_variables().values() for full in names)]
    if name in (*known, *_OUTPUTS) or name.startswith(("_", "ansible_")):
        return ""
    if name in PREFIXES:
        return f"{name} is not a variable: write each option at the top level, as {name}_<option>."
    prefix, option = _split(name)
    if not prefix:
        meant = _of_another_prefix(name, known)
    elif option in map(_letters, CONNECTION_OPTIONS) and f"{name}s" not in known:
        advice = "the connection is set once for all roles, as in reconcile_kube_connection: {context: east}."
        return f"{name} is not a variable: {advice}"
    elif option in _DRY_RUN:
        return f"{name} is not a variable: run the playbook with --check."
    else:
        meant = _of_the_prefix(name, option, prefix, known)
    return (
        f"{name} is not a variable of reconcile.kube: did you mean {meant}?"
        if meant
        else _nested_option(name)
    )


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _split(name: str) -> tuple[str, str]:
    """The prefix that the name begins with, or nearly does, and the letters after it."""
    letters = _letters(name)
    ratio, prefix, length = max(
        (SequenceMatcher(None, letters[:length], _letters(prefix)).ratio(), prefix, length)
        for prefix in PREFIXES
        for length in range(len(_letters(prefix)) - 1, len(_letters(prefix)) + 2)
    )
    return (prefix, letters[length:]) if ratio >= _SIMILAR_PREFIX else ("", "")


def _of_the_prefix(name: str, option: str, prefix: str, known: list[str]) -> str:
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


def _of_another_prefix(name: str, known: list[str]) -> str:
    """Such as cluster_operator_name, which lacks a word of the prefix."""
    if any(f"_{full}_" in f"_{name}_" for full in known):
        return ""
    by_letters = {_letters(full): full for full in known}
    closest = get_close_matches(_letters(name), by_letters, n=1, cutoff=_SIMILAR_NAME)
    return by_letters[closest[0]] if closest else ""


def _nested_option(name: str) -> str:
    """Ignoring resource_sync_include_keys, which belongs in a rule, would copy more than the user meant."""
    for role in ROLES:
        if name.startswith(f"{role}_"):
            wanted = name.removeprefix(f"{role}_")
            if form := _form_of(wanted, entry_of(role).options):
                return f"{name} is not a variable: it is an option inside another, as in {role}_{form}."
    return ""


def _form_of(wanted: str, options: Mapping[str, Obj]) -> str:
    """YAML in flow style that shows where the option `wanted` goes; empty if it goes nowhere."""
    if wanted in options:
        return f"{wanted}: ..."
    for name, option in options.items():
        if inner := _form_of(wanted, option.get("options") or {}):
            return f"{name}: [{{{inner}}}]" if option["type"] == "list" else f"{name}: {{{inner}}}"
    return ""


def _misplaced_options(variables: TaskVariables) -> list[str]:
    """One sentence for each variable, such as `kubeconfig`, that seems to limit the run but does not."""
    homes = {
        name: "under reconcile_kube_connection"
        for name in ("kubeconfig", "context")
        if _is_in_no_connection(name, variables)
    }
    if "allowed_namespaces" in variables and "resource_sync_allowed_namespaces" not in variables:
        homes["allowed_namespaces"] = "as resource_sync_allowed_namespaces"
    return [
        f"{name} would be ignored: set it {home}, or give your own variable another name."
        for name, home in homes.items()
    ]


def _is_in_no_connection(option: str, variables: TaskVariables) -> bool:
    if option not in variables:
        return False
    clusters = variables.get("resource_sync_clusters")
    connections = [
        variables.get(CONNECTION),
        *(clusters if isinstance(clusters, list) else ()),
    ]
    return not any(isinstance(connection, dict) and option in connection for connection in connections)
