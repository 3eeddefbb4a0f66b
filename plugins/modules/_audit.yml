---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Documents an action plugin. It is not a Python file, so `ansible-doc --list` leaves it out.
DOCUMENTATION:
  module: _audit
  short_description: The checks of the playbook audit (private)
  version_added: 0.1.0
  description:
    - Private to C(reconcile.kube.audit), and may change in any release.
    - It reads the host's variables, and runs the declared roles' modules in check mode.
  author: The reconcile.kube maintainers (!UNKNOWN)
  options:
    ahead:
      description: Audit every host of an inventory, and save the results for the hosts' own tasks to show.
      type: bool

EXAMPLES: |
  - name: Audit
    reconcile.kube._audit:
    check_mode: true
    register: _audit

RETURN:
  findings_file:
    description: A temporary file on the controller, from which the last step of the playbook reads the findings.
    returned: success
    type: str
