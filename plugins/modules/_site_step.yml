---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Documents an action plugin. It is not a Python file, so `ansible-doc --list` leaves it out.
DOCUMENTATION:
  module: _site_step
  short_description: A step of the playbooks site and audit (private)
  version_added: 0.1.0
  description:
    - Private to C(reconcile.kube.site) and C(reconcile.kube.audit), and may change in any release.
    - It runs on the controller, once for all hosts, reads their variables, and sends nothing to a cluster.
  author: The reconcile.kube maintainers (!UNKNOWN)
  options:
    step:
      description:
        - V(plan) checks the tags and the variables of each host, and names the roles that are declared.
        - V(end_site) and V(end_audit) publish the counts, and return the table and the verdicts. The second
          also writes the reports.
      type: str
      choices: [plan, end_site, end_audit]
      required: true

EXAMPLES: |
  - name: Check the variables
    reconcile.kube._site_step:
      step: plan
    run_once: true
    register: _site

RETURN:
  roles:
    description: The roles whose variables any host sets.
    returned: from V(plan)
    type: list
    elements: str
  hosts:
    description: For each host its C(roles), and any C(refusal) of its variables.
    returned: from V(plan)
    type: dict
  table:
    description: The lines of the summary. There are none while more batches are to come.
    returned: at the end
    type: list
    elements: str
  failures:
    description: The verdict of each host that failed.
    returned: at the end
    type: dict
  started:
    description: When the run started.
    returned: from V(plan)
    type: str
