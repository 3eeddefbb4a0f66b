"""The input of the playbooks: the roles, their variables, and which of them a host declares."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable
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
from ._variables import TaskVariables

ROLES_DIR = Path(__file__).parents[2] / "roles"
STATUS = "cluster_operator_status"
ROLES = ("resource_sync", "catalog_registry", "target_config", STATUS)
PREFIXES = (*ROLES, "reconcile_kube")
AUDIT_SKIP = "reconcile_kube_audit_skip"
HOSTS, SERIAL, REPORT = "reconcile_kube_hosts", "reconcile_kube_serial", "reconcile_kube_report"


def entry_of(module: str) -> Entry:
    """Loads a module by name, so that a playbook imports only the roles that it runs."""
    return import_module(f"..modules.{module}", __package__).ENTRY


def role_arguments(role: str, variables: TaskVariables, module: str = "") -> Obj:
    """The arguments that the role's variables give to its own module, or to one that shares its options."""
    entry = entry_of(module or role)
    return variables.options(role, entry.options, entry.verbatim)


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


def declared_roles(variables: Container[str]) -> list[str]:
    return [role for role, names in role_variables().items() if any(name in variables for name in names)]
