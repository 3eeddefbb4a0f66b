---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Documents an action plugin. It is not a Python file, so `ansible-doc --list` leaves it out.
DOCUMENTATION:
  module: _site_ahead
  short_description: The work of the playbook site on a fleet (private)
  version_added: 0.2.0
  description:
    - Private to C(reconcile.kube.site), and may change in any release.
    - It runs the roles' modules for the hosts of an inventory, and saves the results for the roles' own tasks to show.
  author: The reconcile.kube maintainers (!UNKNOWN)

EXAMPLES: |
  - name: Work through the fleet
    reconcile.kube._site_ahead:
    run_once: true
    register: _ahead

RETURN:
  files:
    description: For each host, a temporary file on the controller that holds its results.
    returned: success
    type: dict
  quiet:
    description: The hosts on which nothing changed or failed, and which need no further task.
    returned: success
    type: list
    elements: str
