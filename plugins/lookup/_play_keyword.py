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
_HOSTS, _SERIAL = "reconcile_kube_hosts", "reconcile_kube_serial"


class LookupModule(Lookup):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[str]:
        if "serial" in terms:
            return _batch_sizes(self.templar.template(variables.get(_SERIAL, "all")))
        pattern = self._pattern(variables)
        # A user's playbook that imports ours may well select its other plays.
        if "awx" in terms or any(map(_is_ours, context.CLIARGS.get("args") or ())):
            _refuse_partial_run(set(variables["ansible_run_tags"]), set(variables["ansible_skip_tags"]))
        return [pattern]

    def _pattern(self, variables: Any) -> str:
        given = self.templar.template(variables.get(_HOSTS, "localhost"))
        pattern = ",".join(map(str, given)) if isinstance(given, list) else given
        if not (isinstance(pattern, str) and pattern.strip()):
            # Localhost is no safe guess here: it would send the run to the current context.
            raise AnsibleError(f"{_HOSTS} must be an inventory pattern, such as all or the name of a group.")
        pattern, limit = pattern.strip(), variables.get("ansible_limit")
        if pattern == "localhost" and not limit:
            return pattern
        inventory = self._copy_of_inventory(variables["groups"])
        if not inventory.get_hosts(pattern):
            raise AnsibleError(
                f"{_HOSTS}: no host matches {pattern}. Correct it, or pass the inventory with -i."
            )
        inventory.subset(limit or None)
        if inventory.get_hosts(pattern):
            return pattern
        if pattern == "localhost":
            raise AnsibleError(
                "--limit leaves out localhost, the default host. "
                f"To run on the inventory's hosts, add -e {_HOSTS}=all."
            )
        raise AnsibleError(f"--limit leaves out every host of {_HOSTS}, which is {pattern}.")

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


def _refuse_partial_run(tags: set[str], skipped_tags: set[str]) -> None:
    if context.CLIARGS.get("start_at_task"):
        raise AnsibleError(
            "--start-at-task would leave out a part of this playbook, which only works whole. Remove it."
        )
    selects_nothing = tags.isdisjoint(_UNTAGGED) or not skipped_tags.isdisjoint(_UNTAGGED)
    # A role's name selects the task in tasks/begin.yml, which refuses it with a better message.
    names_a_role = any(role.name in tags for role in _PLAYBOOKS.with_name("roles").iterdir())
    if selects_nothing and (skipped_tags or not names_a_role):
        raise AnsibleError(
            "The tags select no task, since this playbook has no tags. Remove --tags and --skip-tags."
        )
