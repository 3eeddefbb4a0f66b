---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Documents an action plugin. It is not a Python file, so `ansible-doc --list` leaves it out.
DOCUMENTATION:
  module: _site_step
  short_description: A step of the playbooks site and audit (private)
  version_added: 0.1.0
  description:
    - Private to C(reconcile.kube.site) and C(reconcile.kube.audit), and may change in any release.
    - It runs on the controller, reads the play's variables, and sends nothing to a cluster.
  author: The reconcile.kube maintainers (!UNKNOWN)
  options:
    step:
      description:
        - V(plan) refuses misspelt variables and tags, and names the roles that are declared.
        - V(end) publishes the counts of C(reconcile.kube.site), and returns its table and its verdict.
      type: str
      choices: [plan, end]
      required: true

EXAMPLES: |
  - name: Check the variables
    reconcile.kube._site_step:
      step: plan
    register: _site

RETURN:
  roles:
    description: The roles whose variables are set.
    returned: from V(plan)
    type: list
    elements: str
  started:
    description: When the run started.
    returned: from V(plan)
    type: str
