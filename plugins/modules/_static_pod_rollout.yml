---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Documents an action plugin. It is not a Python file, so `ansible-doc --list` leaves it out.
DOCUMENTATION:
  module: _static_pod_rollout
  short_description: A step of the role static_pod_rollout (private)
  version_added: 0.2.0
  description:
    - Private to the role C(reconcile.kube.static_pod_rollout), and may change in any release.
    - It reads the role's variables. It talks to the cluster and to etcd from the controller, and changes the
      manifest through the host's connection.
  author: The reconcile.kube maintainers (!UNKNOWN)
  options:
    step:
      description:
        - V(check) refuses a revision that the node cannot take, and changes nothing.
        - V(install) brings the revision into service on the node, or puts the old manifest back.
      type: str
      choices: [check, install]
      required: true

EXAMPLES: |
  - name: Bring the revision into service
    reconcile.kube._static_pod_rollout:
      step: install

RETURN:
  revision:
    description: The revision that the node is to run.
    returned: once the node has been read
    type: int
  previous_revision:
    description: The revision that its manifest had, or null if no rollout wrote that.
    returned: once the node has been read
    type: int
  member:
    description: The name of the node's etcd member.
    returned: once it has been found
    type: str
  order:
    description: 0 if the member is down, 1 if an earlier run left the node unfinished, and otherwise 2.
    returned: from V(check)
    type: int
  log:
    description: The container's last log lines.
    returned: if the new pod failed
    type: list
    elements: str
