# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: _play_host
short_description: The host of the collection's playbooks (private)
version_added: 0.2.0
description:
  - Private to the playbooks of this collection, and may change in any release.
  - It gives V(localhost), and fails if the command line would make Ansible skip the play and
    report success. No task can check that, because no task would run.
author: The reconcile.kube maintainers (!UNKNOWN)
options:
  _terms:
    description: V(awx) if the play starts an AWX job, which has no other plays for tags to select.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Audit the cluster
  hosts: "{{ lookup('reconcile.kube._play_host') }}"
  tasks: []
"""

RETURN = r"""
_raw:
  description: V(localhost).
  type: list
  elements: str
"""

from pathlib import Path
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager

from ..plugin_utils._ansible_compat import Lookup

_PLAYBOOKS = Path(__file__).parents[2] / "playbooks"
_UNTAGGED = {"all", "untagged"}


class LookupModule(Lookup):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[str]:
        if (limit := variables.get("ansible_limit")) and not self._includes_localhost(
            limit, variables["groups"]
        ):
            raise AnsibleError(
                "--limit leaves out localhost, where reconcile.kube runs. "
                "Remove it, or add ',localhost' to it."
            )
        # A user's playbook that imports ours may well select its other plays.
        if "awx" in terms or any(map(_is_ours, context.CLIARGS.get("args") or ())):
            _refuse_partial_run(set(variables["ansible_run_tags"]), set(variables["ansible_skip_tags"]))
        return ["localhost"]

    def _includes_localhost(self, limit: str, groups: dict[str, list[str]]) -> bool:
        """A lookup has no access to the inventory, so this applies the limit to a copy."""
        inventory = InventoryManager(self.loader, parse=False)
        for group, hosts in groups.items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group=group)
        inventory.subset(limit)
        return bool(inventory.get_hosts("localhost"))


def _is_ours(playbook: str) -> bool:
    return playbook.startswith("reconcile.kube.") or Path(playbook).resolve().parent == _PLAYBOOKS.resolve()


def _refuse_partial_run(tags: set[str], skipped_tags: set[str]) -> None:
    if context.CLIARGS.get("start_at_task"):
        raise AnsibleError(
            "--start-at-task would leave out a part of this playbook, which only works whole. Remove it."
        )
    selects_nothing = tags.isdisjoint(_UNTAGGED) or not skipped_tags.isdisjoint(_UNTAGGED)
    # A role's name selects the task in tasks/tags.yml, which refuses it with a better message.
    names_a_role = any(role.name in tags for role in _PLAYBOOKS.with_name("roles").iterdir())
    if selects_nothing and (skipped_tags or not names_a_role):
        raise AnsibleError(
            "The tags select no task, since this playbook has no tags. Remove --tags and --skip-tags."
        )
