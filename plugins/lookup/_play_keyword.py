# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: _play_keyword
short_description: The hosts and the batch sizes of the collection's playbooks (private)
version_added: 0.2.0
description:
  - Private to the playbooks of this collection, and may change in any release.
  - It fails if the variables or the command line would make Ansible skip the play and report success.
    No task can check that, because no task would run.
author: The reconcile.kube maintainers (!UNKNOWN)
options:
  _terms:
    description:
      - V(hosts) for C(reconcile_kube_hosts), or V(serial) for C(reconcile_kube_serial).
      - V(rollout) for C(static_pod_rollout_hosts).
      - Add V(awx) if the play starts an AWX job, which has no other plays for tags to select.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Converge the clusters
  hosts: "{{ lookup('reconcile.kube._play_keyword', 'hosts') }}"
  serial: "{{ query('reconcile.kube._play_keyword', 'serial') }}"
  tasks: []
"""

RETURN = r"""
_raw:
  description: The pattern of the hosts, or the size of each batch.
  type: list
  elements: str
"""

import re
from pathlib import Path
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager

from ..plugin_utils._ansible_compat import Lookup

_PLAYBOOKS = Path(__file__).parents[2] / "playbooks"
_UNTAGGED = {"all", "untagged"}
_ROLE_TAGS = {"resource_sync", "catalog_registry", "target_config", "cluster_operator_status"}
_HOSTS, _SERIAL = "reconcile_kube_hosts", "reconcile_kube_serial"


class LookupModule(Lookup):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[str]:
        if "serial" in terms:
            return _batch_sizes(self.templar.template(variables.get(_SERIAL, "all")))
        is_rollout = "rollout" in terms
        name, default = ("static_pod_rollout_hosts", "etcd") if is_rollout else (_HOSTS, "localhost")
        pattern = self._pattern(variables, name, default)
        # A user's playbook that imports ours may well select its other plays.
        if "awx" in terms or any(map(_is_ours, context.CLIARGS.get("args") or ())):
            tags = set(variables["ansible_run_tags"])
            # A role's name selects the task in tasks/begin.yml, which refuses it with a better message.
            names_a_role = not is_rollout and not tags.isdisjoint(_ROLE_TAGS)
            _refuse_partial_run(tags, set(variables["ansible_skip_tags"]), names_a_role=names_a_role)
        return [pattern]

    def _pattern(self, variables: Any, name: str, default: str) -> str:
        given = self.templar.template(variables.get(name, default))
        pattern = ",".join(map(str, given)) if isinstance(given, list) else given
        if not (isinstance(pattern, str) and pattern.strip()):
            # Localhost is no safe guess here: it would send the run to the current context.
            raise AnsibleError(f"{name} must be an inventory pattern, such as all or the name of a group.")
        pattern, limit = pattern.strip(), variables.get("ansible_limit")
        # ansible-lint checks the syntax with no inventory.
        if (pattern == "localhost" and not limit) or context.CLIARGS.get("syntax"):
            return pattern
        inventory = self._copy_of_inventory(variables["groups"])
        if not inventory.get_hosts(pattern):
            raise AnsibleError(
                f"{name}: no host matches {pattern}. Correct it, or pass the inventory with -i."
            )
        inventory.subset(limit or None)
        if inventory.get_hosts(pattern):
            return pattern
        if pattern == "localhost":
            raise AnsibleError(
                "--limit leaves out localhost, the default host. "
                f"To run on the inventory's hosts, add -e {name}=all."
            )
        raise AnsibleError(f"--limit leaves out every host of {name}, which is {pattern}.")

    def _copy_of_inventory(self, groups: dict[str, list[str]]) -> InventoryManager:
        """A lookup has no access to the inventory itself."""
        inventory = InventoryManager(self.loader, parse=False)
        for group, hosts in groups.items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group=group)
        return inventory


def _batch_sizes(given: Any) -> list[str]:
    """`-e name=1,25%` gives text. Ansible would read a negative size as "all", and crash on a word."""
    items = given if isinstance(given, list) else str(given).strip().strip("[]").split(",")
    sizes = [str(item).strip(" '\"").lower() for item in items]
    if not sizes or not all(re.fullmatch(r"all|[0-9]+%?", size) for size in sizes):
        raise AnsibleError(f'{_SERIAL} must be a count, a percentage or a list of them, such as [1, "25%"].')
    return ["100%" if size == "all" else size for size in sizes]


def _is_ours(playbook: str) -> bool:
    return playbook.startswith("reconcile.kube.") or Path(playbook).resolve().parent == _PLAYBOOKS.resolve()


def _refuse_partial_run(tags: set[str], skipped_tags: set[str], *, names_a_role: bool) -> None:
    if context.CLIARGS.get("start_at_task"):
        raise AnsibleError(
            "--start-at-task would leave out a part of this playbook, which only works whole. Remove it."
        )
    selects_nothing = tags.isdisjoint(_UNTAGGED) or not skipped_tags.isdisjoint(_UNTAGGED)
    if selects_nothing and (skipped_tags or not names_a_role):
        raise AnsibleError(
            "The tags select no task, since this playbook has no tags. Remove --tags and --skip-tags."
        )
