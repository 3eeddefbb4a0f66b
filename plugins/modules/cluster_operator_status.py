#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_operator_status
short_description: Report health in an OpenShift ClusterOperator
version_added: 0.1.0
description:
  - Creates a ClusterOperator if need be, and sets its C(Available), C(Progressing), C(Degraded) and
    C(Upgradeable) conditions.
  - Each is the union of the conditions whose type ends in its name, and is healthy where there is none.
  - It writes only what differs, and keeps the conditions and versions of other writers.
author: The reconcile.kube maintainers (!UNKNOWN)
options:
  name:
    description: The ClusterOperator's name.
    type: str
    required: true
  state:
    description: V(absent) deletes the ClusterOperator, but only if this module created or adopted it earlier.
    type: str
    choices: [present, absent]
    default: present
    version_added: 0.2.0
  version:
    description: Published as the version named C(operator), and only while C(Available) is true.
    type: str
    default: OpenShift Independent Version
  conditions:
    description:
      - What to report, such as the C(conditions) that the other modules return. Order does not matter, and a
        type may repeat.
      - Each has C(type) and C(status), and may have C(reason), C(message) and C(lastTransitionTime).
    type: list
    elements: dict
    default: []
  ignore_conditions:
    description: Types or globs of conditions to leave out, such as a retired controller's on the O(operator)
      resource.
    type: list
    elements: str
    default: []
  related_objects:
    description: The objects that C(oc adm inspect) collects for this operator. They replace the stored list.
    type: list
    elements: dict
    default: []
    suboptions:
      group:
        description: The API group; empty for the core group.
        type: str
        default: ""
      resource:
        description: The plural resource name, such as V(namespaces).
        type: str
        required: true
      namespace:
        description: The namespace, for a namespaced resource.
        type: str
      name:
        description: The object's name; empty for all of them.
        type: str
        default: ""
  degraded_inertia:
    description:
      - How long a fault must last before C(Degraded) reports it, such as V(2m). By default it is reported at
        once.
      - The clock is kept in the ClusterOperator, so it holds across runs. Recovery is never delayed.
    type: raw
  observed_at:
    description:
      - When the work behind O(conditions) began, such as V(2024-06-01T12:00:00Z). By default, when this task
        starts.
      - If a run that began later has already changed the status, this one leaves it as it is.
    type: raw
    version_added: 0.2.0
  if_api_missing:
    description: What to do on a cluster that has no ClusterOperator API. V(skip) warns.
    type: str
    choices: [skip, fail]
    default: skip
  on_conflict:
    description: What to do if a ClusterOperator of this name exists and this module did not create it.
    type: str
    choices: [fail, skip, adopt]
    default: fail
extends_documentation_fragment:
  - reconcile.kube._operator
  - reconcile.kube._connection
  - reconcile.kube._attributes
"""

EXAMPLES = r"""
- name: Sync, and go on if that fails
  reconcile.kube.resource_sync:
    rules:
      - kind: Secret
        source: {namespace: vault, name: regcred}
        destination: {namespaces: ["team-*"]}
  register: sync
  ignore_errors: true

- name: Report how it went
  reconcile.kube.cluster_operator_status:
    name: platform
    version: "1.4.0"
    conditions: "{{ sync.conditions }}"
    related_objects:
      - {resource: namespaces, name: vault}
"""

RETURN = r"""
summary:
  description: How many objects had each outcome.
  returned: always
  type: dict
  sample: {created: 0, updated: 1, deleted: 0, unchanged: 0, skipped: 0, failed: 0}
changes:
  description: The ClusterOperator, unless it is unchanged. C(changed_keys) names the conditions and fields
    that differed.
  returned: always
  type: list
  elements: dict
  sample:
    - {action: updated, kind: ClusterOperator, name: platform, changed_keys: [Degraded, versions]}
conditions:
  description:
    - The four conditions, also where there was no ClusterOperator to write them to.
    - If the report itself failed, or with O(state=absent), C(ClusterOperatorStatusDegraded) instead.
  returned: always
  type: list
  elements: dict
degraded_after:
  description: The time after which a run will report the fault that O(degraded_inertia) holds back.
  returned: while a fault is held back
  type: str
  sample: "2024-06-01T12:02:00Z"
"""

# Mitogen recognises a Python module only by an absolute import.
from ansible_collections.reconcile.kube.plugins.module_utils._runner import run_as_module

from ..module_utils._engine.run import Entry
from ..module_utils._kube.reasons import Reason
from ..module_utils._status.reconcile import publish_status
from ..module_utils._status.spec import STATUS_OPTIONS

ENTRY = Entry(
    STATUS_OPTIONS,
    publish_status,
    degraded=("ClusterOperatorStatusDegraded", Reason.ERROR),
    verbatim=("version",),
)


def main() -> None:
    run_as_module(ENTRY)


if __name__ == "__main__":
    main()
