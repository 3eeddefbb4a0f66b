#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: resource_sync
short_description: Keep copies of Secrets and ConfigMaps across namespaces and clusters
version_added: 0.1.0
description:
  - Copies each rule's source to its destinations, repairs edited or deleted copies, and can prune those that
    no rule wants.
  - It writes only what differs, and never touches an object that it does not own. One failure does not stop
    the other objects.
author: The reconcile.kube maintainers (!UNKNOWN)
options:
  state:
    description: V(absent) deletes every copy of O(sync_set), whatever O(prune_limit) says. It needs no
      O(rules).
    type: str
    choices: [present, absent]
    default: present
  prune:
    description:
      - Delete the copies of O(sync_set) that no rule wants.
      - The copies of a rule that failed stay, and nothing is pruned after a failed read.
      - So do the copies of a rule with a glob, selector or list that matches no namespace. Empty O(rules) are
        refused.
      - A cluster that the rules use only as a source is never pruned.
    type: bool
    default: false
  prune_limit:
    description: If more copies than this would be pruned in a cluster, nothing is written to that cluster.
    type: int
    default: 25
extends_documentation_fragment:
  - reconcile.kube._sync
  - reconcile.kube._operator
  - reconcile.kube._connection
  - reconcile.kube._attributes
seealso:
  - module: reconcile.kube.resource_sync_info
"""

EXAMPLES = r"""
- name: Give every team the pull secret, and the web tier the ingress CA
  reconcile.kube.resource_sync:
    sync_set: platform
    prune: true
    rules:
      - kind: Secret
        source: {namespace: vault, name: regcred}
        destination: {namespaces: ["team-*", ci], exclude: [team-legacy]}
      - kind: Secret
        source: {namespace: ingress, name: tls}
        destination: {namespace_selector: "tier=web", kind: ConfigMap, name: ingress-ca}
        include_keys: [tls.crt]
        rename_keys: {tls.crt: ca-bundle.crt}

- name: Delete every copy of the set
  reconcile.kube.resource_sync:
    sync_set: platform
    state: absent
"""

RETURN = r"""
summary:
  description: How many objects had each outcome.
  returned: always
  type: dict
  sample: {created: 0, updated: 1, deleted: 0, unchanged: 998, skipped: 0, failed: 1}
changes:
  description: Every object that is not unchanged, sorted by cluster, kind, namespace and name.
  returned: always
  type: list
  elements: dict
  sample:
    - {action: updated, kind: Secret, namespace: team-a, name: regcred, changed_keys: [token]}
    - {action: failed, kind: Secret, namespace: team-b, name: regcred, reason: Conflict, message: Not created
      by us}
rollout:
  description: The namespaces of each wave that was due, and how many waves this run saw become ready.
  returned: with O(rollout)
  type: dict
  sample: {waves: [[team-a], [team-b, team-c]], completed: 2}
conditions:
  description: The condition C(ResourceSyncControllerDegraded), for M(reconcile.kube.cluster_operator_status).
  returned: always
  type: list
  elements: dict
"""

# Mitogen recognises a Python module only by an absolute import.
from ansible_collections.reconcile.kube.plugins.module_utils._runner import run_as_module

from ..module_utils._engine.run import Entry
from ..module_utils._kube.reasons import Reason
from ..module_utils._sync.reconcile import sync
from ..module_utils._sync.spec import CONTROLLER_FILES, SYNC_OPTIONS

ENTRY = Entry(
    SYNC_OPTIONS,
    sync,
    degraded=("ResourceSyncControllerDegraded", Reason.ERROR),
    controller_files=CONTROLLER_FILES,
    verbatim=("rules",),
    publishes_to_operator=True,
)


def main() -> None:
    run_as_module(ENTRY)


if __name__ == "__main__":
    main()
