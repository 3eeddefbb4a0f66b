---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Documents an action plugin. It is not a Python file, so `ansible-doc --list` leaves it out.
DOCUMENTATION:
  module: _awx_inputs
  short_description: Check the file and the survey answers of an AWX job (private)
  version_added: 0.1.0
  description:
    - Private to C(reconcile.kube.awx_inputs), and may change in any release.
    - It runs on the controller, reads the variables C(kube_survey_*), and sends nothing to a cluster.
  author: The reconcile.kube maintainers (!UNKNOWN)
  options:
    file:
      description: The file that declares the cluster, from the root of the project. If it is empty, no file
        is read.
      type: path
    may_set:
      description: Names or globs of the variables that the answers may set.
      type: list
      elements: str
      default: ["*"]

EXAMPLES: |
  - name: Check the file and the answers
    reconcile.kube._awx_inputs:
      file: cluster.yml
    register: _awx_inputs

RETURN:
  files:
    description: Files of variables, each of which outranks those before it.
    returned: success
    type: list
    elements: str
  from_survey:
    description: The names of the variables that the answers set.
    returned: success
    type: list
    elements: str
