#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: target_config
short_description: Render templates into ConfigMaps, behind an etcd quorum gate
version_added: 0.1.0
author: The reconcile.kube maintainers (!UNKNOWN)
description:
  - Replaces C(${NAME}) placeholders in templates and stores the results in ConfigMaps. Everything renders
    before anything is written.
  - A change to a gated ConfigMap is made only while etcd can spare a member, since such a change restarts
    them in turn.
  - Without etcd, it simply keeps rendered files in ConfigMaps.
extends_documentation_fragment:
  - reconcile.kube._connection
  - reconcile.kube._attributes
  - reconcile.kube._operator
  - reconcile.kube._etcd
  - reconcile.kube._etcd.profile
options:
  namespace:
    description: The namespace of the ConfigMaps.
    type: str
    required: true
  configmaps:
    description:
      - What to render. Entries with one name fill several keys of one ConfigMap.
      - Each ConfigMap also gets the keys C(forceRedeploymentReason) and C(version), and loses any other.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The name of the ConfigMap.
        type: str
        required: true
      key:
        description: The key that holds the rendering. Under a C(.yaml), C(.yml) or C(.json) key it must
          parse.
        type: str
        default: pod.yaml
      src:
        description: A template file on the controller, looked for under C(templates/) too. Jinja in it is not
          evaluated.
        type: path
      template:
        description: The template as text, in place of a file.
        type: raw
      gated:
        description:
          - Whether a change needs an open gate. A ConfigMap is gated if any of its entries is.
          - If left out, it does wherever the gate is on.
          - V(true) is refused if nothing names an etcd, unless O(quorum_gate=never).
        type: bool
      restart_group:
        description:
          - Gated ConfigMaps of one group cause one restart, and change together. By default each is a group
            of its own name.
          - One group changes at a time. The next waits out O(etcd.settle), and then asks the gate again.
        type: str
  image:
    description: The value of C(${IMAGE}).
    type: str
  operator_image:
    description: The value of C(${OPERATOR_IMAGE}).
    type: str
  env:
    description: The variables that C(${COMPUTED_ENV_VARS}) lists. Values must be text, so quote numbers,
      booleans and times.
    type: dict
  compute_env:
    description: Start from the environment that M(reconcile.kube.etcd_env_info) computes. Variables that you
      give win.
    type: bool
    default: false
  variables:
    description: More C(${NAME}) placeholders and their values, replaced in the same pass. Values must be
      text.
    type: dict
  version:
    description: The value of the key C(version).
    type: str
    default: ""
  log_level:
    description:
      - C(${VERBOSITY}) is C(debug) for V(Debug), V(Trace) and V(TraceAll), and otherwise C(info).
      - If left out, the operator resource's C(spec.logLevel), or else V(Normal).
    type: str
  force_redeployment_reason:
    description: The value of the key C(forceRedeploymentReason). If left out, that of the operator resource,
      or else empty.
    type: str
  ip_family:
    description:
      - Decides C(${LISTEN_ON_ALL_IPS}) and C(${LOCALHOST_IP}).
      - V(auto) follows OpenShift's Network resource, and means V(ipv4) where there is none.
    type: str
    choices: [auto, ipv4, ipv6]
    default: auto
  state:
    description: V(absent) deletes the ConfigMaps and needs no templates. Deleting a gated one needs an open
      gate.
    type: str
    choices: [present, absent]
    default: present
  revisions:
    description:
      - Above 0, each new content of a gated ConfigMap is also stored as the immutable ConfigMap C(NAME-N),
        and this many are kept. One that a node runs is always kept.
      - The playbook C(reconcile.kube.rollout) installs them on the nodes.
    type: int
    default: 0
    version_added: 0.2.0
  quorum_gate:
    description:
      - V(auto) turns the gate on if you say how to reach etcd, if the namespace is C(openshift-etcd), or if
        it holds the ConfigMap C(etcd-endpoints) or that cannot be ruled out.
    type: str
    choices: [auto, always, never]
    default: auto
  on_conflict:
    description: What to do with a ConfigMap of that name that is someone else's. V(adopt) never deletes one.
    type: str
    choices: [fail, skip, adopt]
    default: fail
seealso:
  - module: reconcile.kube.etcd_quorum_info
  - module: reconcile.kube.etcd_env_info
"""

EXAMPLES = r"""
- name: Render the etcd pod behind the gate, and the restore pod whatever etcd's health
  reconcile.kube.target_config:
    namespace: etcd
    configmaps:
      - {name: etcd-pod, src: etcd-pod.yaml}
      - {name: restore-etcd-pod, src: restore-etcd-pod.yaml, gated: false}
    image: registry.example/etcd:3.5
    env:
      ETCD_DATA_DIR: /var/lib/etcd
      ETCD_HEARTBEAT_INTERVAL: "100"
    version: "4.16.0"
    etcd:
      endpoints: "{{ etcd_urls }}"
      ca_cert: pki/ca.crt
      client_cert: pki/client.crt
      client_key: pki/client.key

- name: Keep a rendered file in a ConfigMap, with no etcd involved
  reconcile.kube.target_config:
    namespace: web
    configmaps:
      - name: site
        key: site.conf
        template: |
          listen ${LISTEN_ON_ALL_IPS}:8080;
          server_name ${DOMAIN};
    variables:
      DOMAIN: shop.example
"""

RETURN = r"""
summary:
  description: How many ConfigMaps were created, updated, deleted, unchanged and skipped, and how many failed.
  returned: always
  type: dict
changes:
  description: Each ConfigMap that is not unchanged. One that a closed gate held back has the reason
    C(QuorumUnsafe).
  returned: always
  type: list
  elements: dict
  sample: [{action: updated, kind: ConfigMap, namespace: etcd, name: etcd-pod, changed_keys: [pod.yaml]}]
conditions:
  description: The condition C(TargetConfigControllerDegraded).
  returned: always
  type: list
  elements: dict
revision:
  description: The name of each ConfigMap that has revisions, with the latest number.
  returned: when O(revisions) is above 0
  type: dict
  sample: {etcd-pod: 3}
quorum:
  description:
    - What the gate decided and why, in the fields that M(reconcile.kube.etcd_quorum_info) returns.
    - If there was no question for etcd, C(safe) is null and C(reason) is C(NothingToChange), C(GateOff) or
      C(NotAsked).
  returned: when the options are valid
  type: dict
"""

# Mitogen recognises a Python module only by an absolute import.
from ansible_collections.reconcile.kube.plugins.module_utils._runner import run_as_module

from ..module_utils._engine.run import Entry
from ..module_utils._kube.reasons import Reason
from ..module_utils._target_config.reconcile import reconcile
from ..module_utils._target_config.spec import TARGET_OPTIONS

ENTRY = Entry(
    TARGET_OPTIONS,
    reconcile,
    degraded=("TargetConfigControllerDegraded", Reason.SYNCHRONIZATION_ERROR),
    controller_files={"configmaps.src": "templates"},
    verbatim=("env", "variables", "version", "force_redeployment_reason"),
    publishes_to_operator=True,
)


def main() -> None:
    run_as_module(ENTRY)


if __name__ == "__main__":
    main()
