"""The input of the playbooks: which roles the variables declare, and which names are misspelt."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Mapping
from difflib import SequenceMatcher, get_close_matches
from importlib import import_module
from pathlib import Path

from ansible import context
from ansible.module_utils.common.yaml import yaml_load

from ..module_utils._engine.run import Entry
from ..module_utils._kube.errors import Failure
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj
from ..module_utils._kube.settings import CONNECTION_OPTIONS
from ._files import Decrypt, parse_variable_file, read_variable_file
from ._variables import TaskVariables

ROLES_DIR = Path(__file__).parents[2] / "roles"
STATUS = "cluster_operator_status"
ROLES = ("resource_sync", "catalog_registry", "target_config", STATUS)
PREFIXES = (*ROLES, "reconcile_kube")
AUDIT_SKIP = "reconcile_kube_audit_skip"
SETTINGS = (
    "reconcile_kube_connection",
    "reconcile_kube_base_dir",
    "reconcile_kube_in_process",
    "reconcile_kube_report",
    AUDIT_SKIP,
    *(f"reconcile_kube_watch_{name}" for name in ("for", "lease", "listen", "resync")),
)
# An AWX workflow hands one job's statistics to the next as variables, and an earlier play may have
# left its results.
OUTPUTS = ("reconcile_kube_site", "reconcile_kube_audit", *(f"{role}_result" for role in ROLES))
# These ratios catch a slip of one or two letters, and let a user's own `target_namespace` pass.
_SIMILAR_PREFIX, _SIMILAR_NAME = 0.88, 0.85


def roles_to_run(variables: TaskVariables, decrypt: Decrypt) -> list[str]:
    """The declared roles. Raises `Failure` for a mistake that must end the run before any request."""
    _refuse_duplicate_keys(decrypt)
    _refuse_tags(variables)
    by_role = role_variables()
    if complaints := misspellings(variables, by_role) or _misplaced_options(variables):
        raise Failure(Reason.INVALID_INPUT, " ".join(complaints))
    roles = declared_roles(variables, by_role)
    if not roles:
        advice = (
            "Pass a file that sets resource_sync_rules or another role's variables, as in -e @cluster.yml."
        )
        raise Failure(Reason.INVALID_INPUT, f"Nothing is declared. {advice}")
    for setting in ("reconcile_kube_base_dir", "reconcile_kube_report", "reconcile_kube_in_process"):
        variables.get(setting)  # Raises if its template fails.
    return roles


def entry_of(module: str) -> Entry:
    """Loads a module by name, so that a playbook imports only the roles that it runs."""
    return import_module(f"..modules.{module}", __package__).ENTRY


def role_arguments(role: str, variables: TaskVariables, module: str = "") -> Obj:
    """The arguments that the role's variables give to its own module, or to one that shares its options."""
    entry = entry_of(module or role)
    return variables.options(role, entry.options, entry.verbatim)


def is_absent(role: str, variables: TaskVariables) -> bool:
    return says_absent(variables.readable(f"{role}_state"))


def says_absent(state: object) -> bool:
    return str(state).strip().lower() == "absent"


def _refuse_duplicate_keys(decrypt: Decrypt) -> None:
    """A second `resource_sync_rules` in a file would replace the first, whose copies would then be pruned."""
    for argument in context.CLIARGS.get("extra_vars") or ():
        # A pipe is left out, because Ansible has already read it.
        if argument.startswith("@") and os.path.isfile(os.path.expanduser(argument[1:])):
            path, text = read_variable_file("--extra-vars", argument[1:], decrypt)
            if any(prefix in text for prefix in PREFIXES):
                parse_variable_file(path, text)


def _refuse_tags(variables: TaskVariables) -> None:
    """Ansible would run nothing, or a role that the user meant to skip, and report success."""
    if tags := sorted(
        {*variables.get("ansible_run_tags"), *variables.get("ansible_skip_tags")}.intersection(ROLES)
    ):
        raise Failure(
            Reason.INVALID_INPUT,
            f"{tags[0]} is not a tag here. A role runs if the file sets any of its variables.",
        )


def role_variables() -> dict[str, list[str]]:
    """The variables of each role, read from its argument spec so that there is no second list to keep."""
    variables = {}
    for role in ROLES:
        spec = yaml_load((ROLES_DIR / role / "meta" / "argument_specs.yml").read_bytes())
        variables[role] = [
            name for name in spec["argument_specs"]["main"]["options"] if name.startswith(f"{role}_")
        ]
    return variables


def declared_roles(variables: Container[str], by_role: Mapping[str, list[str]]) -> list[str]:
    return [role for role in ROLES if any(name in variables for name in by_role[role])]


def misspellings(names: Iterable[str], by_role: Mapping[str, list[str]]) -> list[str]:
    """One sentence for each name that resembles ours and that nothing would read."""
    inputs = [*SETTINGS, *(name for role in ROLES for name in by_role[role])]
    by_letters = {_letters(name): name for name in inputs}
    unknown = sorted(set(names) - {*inputs, *OUTPUTS})
    return [_complaint(name, by_letters) for name in unknown if _resembles_ours(name, by_letters)]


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
        variables.get("reconcile_kube_connection"),
        *(clusters if isinstance(clusters, list) else ()),
    ]
    return not any(isinstance(connection, dict) and option in connection for connection in connections)


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _resembles_ours(name: str, by_letters: Mapping[str, str]) -> bool:
    if name.startswith(("_", "ansible_")):
        return False
    letters = _letters(name)
    for prefix in map(_letters, PREFIXES):
        heads = {letters[: len(prefix) + slack] for slack in (-1, 0, 1)}
        if any(SequenceMatcher(None, head, prefix).ratio() >= _SIMILAR_PREFIX for head in heads):
            return True
    return bool(get_close_matches(letters, by_letters, n=1, cutoff=_SIMILAR_NAME))


def _complaint(name: str, by_letters: Mapping[str, str]) -> str:
    if name in PREFIXES:
        return f"{name} is not a variable: write each option at the top level, as {name}_<option>."
    if any(name == f"{prefix}_{option}" for prefix in PREFIXES for option in CONNECTION_OPTIONS):
        advice = "the connection is set once for all roles, in reconcile_kube_connection."
        return f"{name} is not a variable: {advice}"
    closest = get_close_matches(_letters(name), by_letters, n=1, cutoff=0.75)
    advice = (
        f"did you mean {by_letters[closest[0]]}?"
        if closest
        else "correct it, or give your own variable another name."
    )
    return f"{name} is not a variable of reconcile.kube: {advice}"
