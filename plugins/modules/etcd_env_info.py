#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: etcd_env_info
short_description: Compute etcd's environment from an OpenShift cluster
version_added: 0.1.0
author: The reconcile.kube maintainers (!UNKNOWN)
description:
  - Reads the Etcd, Infrastructure, Network and ClusterVersion resources, the etcd nodes, and the ConfigMaps
    C(etcd-endpoints) and C(cluster-config-v1), and returns the variables that cluster-etcd-operator gives its
    etcd pods.
  - Node names that would share a variable and an empty list of endpoints fail the task.
extends_documentation_fragment:
  - reconcile.kube._connection
  - reconcile.kube._attributes.info
  - reconcile.kube._etcd.profile
options:
  image:
    description: The etcd image, returned as C(ETCD_IMAGE).
    type: str
    required: true
seealso:
  - module: reconcile.kube.target_config
"""

EXAMPLES = r"""
- name: Compute the environment of etcd 3.6
  reconcile.kube.etcd_env_info:
    image: registry.example/etcd:3.6
    profile: etcd-3.6
  register: computed
"""

RETURN = r"""
env:
  description: The variables, all as text.
  returned: success
  type: dict
  sample: {ETCD_DATA_DIR: /var/lib/etcd, ETCD_HEARTBEAT_INTERVAL: "100"}
dropped_ciphers:
  description: The configured cipher suites that etcd does not know. They are left out, with a warning.
  returned: success
  type: list
  elements: str
"""

# Mitogen recognises a Python module only by an absolute import.
from ansible_collections.reconcile.kube.plugins.module_utils._runner import run_as_module

from ..module_utils._engine.run import Entry
from ..module_utils._target_config.reconcile import env_info
from ..module_utils._target_config.spec import ENV_INFO_OPTIONS

ENTRY = Entry(ENV_INFO_OPTIONS, env_info, writes=False)


def main() -> None:
    run_as_module(ENTRY)


if __name__ == "__main__":
    main()
