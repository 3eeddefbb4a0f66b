"""The input of the playbooks: which roles the variables declare, and which names are misspelt."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path

from ansible import context
from ansible.module_utils.common.yaml import yaml_load

from ..module_utils._engine.run import Entry
from ..module_utils._kube.errors import Failure
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj
from ._files import Decrypt, parse_variable_file, read_variable_file
from ._spelling import complaint
from ._variables import TaskVariables

ROLES_DIR = Path(__file__).parents[2] / "roles"
STATUS = "cluster_operator_status"
ROLES = ("resource_sync", "catalog_registry", "target_config", STATUS)
PREFIXES = (*ROLES, "reconcile_kube")
AUDIT_SKIP = "reconcile_kube_audit_skip"
HOSTS, SERIAL, REPORT = "reconcile_kube_hosts", "reconcile_kube_serial", "reconcile_kube_report"
SETTINGS = (
    "reconcile_kube_connection",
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
OUTPUTS = ("reconcile_kube_site", "reconcile_kube_audit", *(f"{role}_result" for role in ROLES))


def roles_to_run(variables: TaskVariables) -> list[str]:
    """The declared roles. Raises `Failure` for a mistake that must keep the host from any request."""
    _refuse_misspellings(variables)
    roles = declared_roles(variables, role_variables())
    if not roles:
        raise Failure(
            Reason.INVALID_INPUT,
            "Nothing is declared. Pass a file that sets resource_sync_rules or another role's variables, "
            f"as in -e @cluster.yml, or run on an inventory's hosts with -e {HOSTS}=all.",
        )
    for setting in ("reconcile_kube_base_dir", REPORT, "reconcile_kube_in_process"):
        variables.get(setting)  # Raises if its template fails.
    return roles


def check_variables(variables: TaskVariables, decrypt: Decrypt) -> None:
    """Refuses a variable that is given twice, misspelt or misplaced."""
    refuse_duplicate_keys(decrypt)
    _refuse_misspellings(variables)


def _refuse_misspellings(variables: TaskVariables) -> None:
    # A name that a template uses is the user's own, however it is spelt.
    suspects = [name for name in variables if misspelling(name) and not variables.refer_to(name)]
    if complaints := [*map(misspelling, sorted(suspects))] or _misplaced_options(variables):
        raise Failure(Reason.INVALID_INPUT, " ".join(complaints))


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


def refuse_duplicate_keys(decrypt: Decrypt, inventory_files: Iterable[str] = ()) -> None:
    """A second `resource_sync_rules` in a file would replace the first, whose copies would then be pruned."""
    extra = [argument[1:] for argument in context.CLIARGS.get("extra_vars") or () if argument.startswith("@")]
    for option, files in (("--extra-vars", extra), ("--inventory", inventory_files)):
        # A pipe is left out, because Ansible has already read it.
        for file in filter(os.path.isfile, map(os.path.expanduser, files)):
            path, text = read_variable_file(option, file, decrypt)
            if any(prefix in text for prefix in PREFIXES):
                parse_variable_file(path, text)


def refuse_tags(variables: TaskVariables) -> None:
    """Ansible would run nothing, or a role that the user meant to skip, and report success."""
    if tags := sorted(
        {*variables.get("ansible_run_tags"), *variables.get("ansible_skip_tags")}.intersection(ROLES)
    ):
        raise Failure(
            Reason.INVALID_INPUT,
            f"{tags[0]} is not a tag here. A role runs if the file sets any of its variables.",
        )


@cache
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


@cache  # The hosts of an inventory share most of their names.
def misspelling(name: str) -> str:
    """A sentence if the name resembles one of ours and nothing would read it. Otherwise empty."""
    known = [*SETTINGS, *(full for names in role_variables().values() for full in names)]
    if name in (*known, *OUTPUTS):
        return ""
    return complaint(name, known, PREFIXES) or _nested_option(name)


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
        variables.get("reconcile_kube_connection"),
        *(clusters if isinstance(clusters, list) else ()),
    ]
    return not any(isinstance(connection, dict) and option in connection for connection in connections)
