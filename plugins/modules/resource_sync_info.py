#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: resource_sync_info
short_description: Report whether copies of Secrets and ConfigMaps match their sources
version_added: 0.1.0
description:
  - With the O(rules) of M(reconcile.kube.resource_sync), it gives the state of every destination.
  - With none, it lists the copies that it finds, and compares the data of each with the source that the copy
    names.
  - Drift does not fail the task. A failed read does.
author: The reconcile.kube maintainers (!UNKNOWN)
options:
  prune:
    description: Whether copies of O(sync_set) that no rule wants are listed, as C(orphaned). They are unless
      this is V(false).
    type: bool
extends_documentation_fragment:
  - reconcile.kube._sync
  - reconcile.kube._connection
  - reconcile.kube._attributes.info
seealso:
  - module: reconcile.kube.resource_sync
"""

EXAMPLES = r"""
- name: List the copies of one set
  reconcile.kube.resource_sync_info:
    sync_set: platform
  register: copies

- name: See which teams lack the current pull secret
  reconcile.kube.resource_sync_info:
    rules:
      - kind: Secret
        source: {namespace: vault, name: regcred}
        destination: {namespaces: ["team-*"]}
  register: pull_secret
"""

RETURN = r"""
in_sync:
  description:
    - Whether M(reconcile.kube.resource_sync) would succeed with nothing to write.
    - It is false if no copy was found, or a rule's patterns select no namespace.
    - What O(on_conflict=skip) and O(on_missing_source=keep) tolerate is listed, but does not count against
      it.
  returned: when the input is valid
  type: bool
summary:
  description: How many entries are in each state.
  returned: when the input is valid
  type: dict
  sample: {synced: 199, drifted: 1, missing: 0, conflict: 0, orphaned: 0, source_missing: 0, unknown: 0}
secrets:
  description:
    - The destinations that are Secrets, sorted by source, each with C(source), C(destination) and C(state).
    - The states are C(synced), C(drifted), C(missing), C(conflict), C(orphaned), C(source_missing) and, where
      something could not be read, C(unknown).
    - C(changed_keys), C(reason) and C(message) are there where they apply.
  returned: when the input is valid
  type: list
  elements: dict
  sample:
    - source: {kind: Secret, namespace: vault, name: regcred}
      destination: {kind: Secret, namespace: team-a, name: regcred}
      state: drifted
      changed_keys: [token]
configs:
  description: The same for the destinations that are ConfigMaps.
  returned: when the input is valid
  type: list
  elements: dict
stuck:
  description: The consumers that a rule has restarted, and whose new pods crash, cannot start, or have been
    unready for longer than O(rollout.timeout).
  returned: when the input is valid
  type: list
  elements: dict
  sample:
    - {kind: Deployment, namespace: team-a, name: shop, reason: CrashLooping,
       message: "pod shop-5d8-x2x: container shop exited with code 1"}
expiring:
  description: The certificates in the copies that expire within 30 days or have expired, the earliest first.
    Each names its first copy, and says how many hold it.
  returned: when the input is valid
  type: list
  elements: dict
  sample:
    - {kind: Secret, namespace: team-a, name: tls, key: tls.crt, subject: CN=shop,
       expires: "2027-01-20T09:00:00Z", copies: 12}
"""

# Mitogen recognises a Python module only by an absolute import.
from ansible_collections.reconcile.kube.plugins.module_utils._runner import run_as_module

from ..module_utils._engine.run import Entry
from ..module_utils._sync.reconcile import inspect
from ..module_utils._sync.spec import CONTROLLER_FILES, INFO_OPTIONS

ENTRY = Entry(INFO_OPTIONS, inspect, writes=False, controller_files=CONTROLLER_FILES, verbatim=("rules",))


def main() -> None:
    run_as_module(ENTRY)


if __name__ == "__main__":
    main()
