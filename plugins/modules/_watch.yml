---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Documents an action plugin. It is not a Python file, so `ansible-doc --list` leaves it out.
DOCUMENTATION:
  module: _watch
  short_description: The loop of the playbook watch (private)
  version_added: 0.2.0
  description:
    - Private to C(reconcile.kube.watch), and may change in any release.
    - It runs on the controller, reads every host's variables, and keeps the declared roles converged.
  author: The reconcile.kube maintainers (!UNKNOWN)

EXAMPLES: |
  - name: Keep the cluster converged
    reconcile.kube._watch:
    run_once: true
    register: _site_end

RETURN:
  table:
    description: The lines of the summary.
    returned: success
    type: list
    elements: str
  failures:
    description: The verdict of each host on which something was still failing when the time was up.
    returned: success
    type: dict
