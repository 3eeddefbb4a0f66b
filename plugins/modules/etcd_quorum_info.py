#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: etcd_quorum_info
short_description: Ask etcd whether it can spare a member
version_added: 0.1.0
author: The reconcile.kube maintainers (!UNKNOWN)
description:
  - Asks every member at once, directly or by port-forward, and counts the healthy voters.
  - Only bad input fails the task. Whatever else goes wrong, RV(safe) is false, so the module suits an
    C(until) loop.
  - Given endpoints and certificates, it needs no Kubernetes cluster.
extends_documentation_fragment:
  - reconcile.kube._connection
  - reconcile.kube._attributes.info
  - reconcile.kube._etcd
options:
  namespace:
    description: Where to look for the ConfigMap C(etcd-endpoints), or for etcd's pods.
    type: str
    default: openshift-etcd
seealso:
  - module: reconcile.kube.target_config
"""

EXAMPLES = r"""
- name: Wait until etcd can spare a member
  reconcile.kube.etcd_quorum_info:
    etcd:
      endpoints: "{{ etcd_urls }}"
      ca_cert: pki/ca.crt
      client_cert: pki/client.crt
      client_key: pki/client.key
  register: quorum
  until: quorum.safe
  retries: 30
  delay: 10
"""

RETURN = r"""
safe:
  description:
    - Whether more voters are healthy than a quorum needs, and no alarm forbids a restart.
    - No exception applies, so one or two nodes are never safe.
  returned: always
  type: bool
checked:
  description: False if the addresses, certificates or rights to ask etcd were missing.
  returned: always
  type: bool
reason:
  description: One word for the outcome.
  returned: always
  type: str
  sample: NotFaultTolerant
message:
  description: The outcome in a few sentences that name the members.
  returned: always
  type: str
voters:
  description: The number of members that are not learners; 0 if none answered.
  returned: always
  type: int
healthy_voters:
  description: The number of voters that completed a linearizable read.
  returned: always
  type: int
unhealthy_voters:
  description: The names of the other voters. RV(members) says what is wrong with each.
  returned: always
  type: list
  elements: str
alarms:
  description: etcd's active alarms. C(NOSPACE) gives a warning; any other makes RV(safe) false, with the
    reason C(Alarm).
  returned: always
  type: list
  elements: dict
  sample: [{member: m1, alarm: CORRUPT}]
quorum:
  description: The number of voters that make a majority.
  returned: always
  type: int
members:
  description: Each member, with the way it was reached and, if it is not healthy, why.
  returned: always
  type: list
  elements: dict
  sample: [{id: 8e9e05c52164694d, name: m0, learner: false, healthy: true, endpoint:
  "https://m0.example:2379", message: ""}]
"""

# Mitogen recognises a Python module only by an absolute import.
from ansible_collections.reconcile.kube.plugins.module_utils._runner import run_as_module

from ..module_utils._engine.run import Entry
from ..module_utils._target_config.reconcile import quorum_info
from ..module_utils._target_config.spec import QUORUM_INFO_OPTIONS

ENTRY = Entry(QUORUM_INFO_OPTIONS, quorum_info, writes=False)


def main() -> None:
    run_as_module(ENTRY)


if __name__ == "__main__":
    main()
