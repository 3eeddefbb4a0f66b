"""Which roles a file of variables declares, and which of its names are ours but misspelt."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterable, Mapping
from difflib import SequenceMatcher, get_close_matches
from pathlib import Path

from ansible.module_utils.common.yaml import yaml_load

from ...module_utils._runner import validate
from ...module_utils.kube.errors import Failure
from ...module_utils.kube.settings import CONNECTION_OPTIONS
from ..task_variables import TaskVariables

ROLES_DIR = Path(__file__).parents[3] / "roles"
ROLES = ("resource_sync", "catalog_registry", "target_config", "cluster_operator_status")
PREFIXES = (*ROLES, "reconcile_kube")
AUDIT_SKIP = "reconcile_kube_audit_skip"
SETTINGS = (
    "reconcile_kube_connection",
    "reconcile_kube_base_dir",
    "reconcile_kube_in_process",
    "reconcile_kube_report",
    AUDIT_SKIP,
)
_OBJECT_LISTS = (
    "resource_sync_rules",
    "catalog_registry_definition",
    "catalog_registry_name",
    "catalog_registry_label_selector",
    "target_config_configmaps",
)
# An AWX workflow hands one job's statistics to the next as variables, and an earlier play may have left its results.
OUTPUTS = ("reconcile_kube_site", "reconcile_kube_audit", *(f"{role}_result" for role in ROLES))
# Close enough for a slip of one or two letters, and not for a user's own `target_namespace`.
_SIMILAR_PREFIX, _SIMILAR_NAME = 0.88, 0.85


def vetted_roles(variables: TaskVariables) -> list[str]:
    """The roles that are declared. Raises `Failure` for a mistake that must end the run before any request."""
    _refuse_tags(variables)
    by_role = role_variables()
    if complaints := misspellings(variables, by_role) or _strays(variables):
        raise Failure("InvalidInput", " ".join(complaints))
    roles = declared_roles(variables, by_role)
    if not roles:
        advice = "Pass a file that sets resource_sync_rules or another role's variables, as in -e @cluster.yml."
        raise Failure("InvalidInput", f"Nothing is declared. {advice}")
    for setting in ("reconcile_kube_base_dir", "reconcile_kube_report", "reconcile_kube_in_process"):
        variables.get(setting)  # For a template that fails.
    return roles


def skipped_checks(variables: TaskVariables) -> list[str]:
    """The checks that the audit is to leave out."""
    option = {"type": "list", "elements": "str", "choices": [*ROLES, "etcd"]}
    return validate({AUDIT_SKIP: option}, {AUDIT_SKIP: variables.get(AUDIT_SKIP)})[AUDIT_SKIP] or []


def replaces_declared_objects(from_survey: Collection[str]) -> bool:
    """Whether an AWX job works on other objects than the file's, so that its outcome says nothing about their health."""
    asks_for_status = any(name.startswith("cluster_operator_status_") for name in from_survey)
    return not asks_for_status and any(name in from_survey for name in _OBJECT_LISTS)


def _refuse_tags(variables: TaskVariables) -> None:
    """Ansible would run nothing, or a role that the user meant to skip, and report success."""
    if tags := sorted({*variables.get("ansible_run_tags"), *variables.get("ansible_skip_tags")}.intersection(ROLES)):
        raise Failure("InvalidInput", f"{tags[0]} is not a tag here. A role runs if the file sets any of its variables.")


def role_variables() -> dict[str, list[str]]:
    """The variables of each role, read from its argument spec so that there is no second list to keep."""
    variables = {}
    for role in ROLES:
        spec = yaml_load((ROLES_DIR / role / "meta" / "argument_specs.yml").read_bytes())
        variables[role] = [name for name in spec["argument_specs"]["main"]["options"] if name.startswith(f"{role}_")]
    return variables


def declared_roles(variables: Container[str], by_role: Mapping[str, list[str]]) -> list[str]:
    return [role for role in ROLES if any(name in variables for name in by_role[role])]


def misspellings(names: Iterable[str], by_role: Mapping[str, list[str]]) -> list[str]:
    """One sentence for each name that resembles ours and that nothing would read."""
    inputs = [*SETTINGS, *(name for role in ROLES for name in by_role[role])]
    by_letters = {_letters(name): name for name in inputs}
    unknown = sorted(set(names) - {*inputs, *OUTPUTS})
    return [_complaint(name, by_letters) for name in unknown if _resembles_ours(name, by_letters)]


def _strays(variables: TaskVariables) -> list[str]:
    """One sentence for each option that says where a run may write, is a variable of its own, and is set nowhere that counts."""
    homes = {name: "under reconcile_kube_connection" for name in ("kubeconfig", "context") if _unconnected(name, variables)}
    if "allowed_namespaces" in variables and "resource_sync_allowed_namespaces" not in variables:
        homes["allowed_namespaces"] = "as resource_sync_allowed_namespaces"
    return [f"{name} would be ignored: set it {home}, or give your own variable another name." for name, home in homes.items()]


def _unconnected(option: str, variables: TaskVariables) -> bool:
    if option not in variables:
        return False
    clusters = variables.get("resource_sync_clusters")
    connections = [variables.get("reconcile_kube_connection"), *(clusters if isinstance(clusters, list) else ())]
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
        return f"{name} is not a variable: the connection is set once for all roles, in reconcile_kube_connection."
    closest = get_close_matches(_letters(name), by_letters, n=1, cutoff=0.75)
    advice = f"did you mean {by_letters[closest[0]]}?" if closest else "correct it, or give your own variable another name."
    return f"{name} is not a variable of reconcile.kube: {advice}"
