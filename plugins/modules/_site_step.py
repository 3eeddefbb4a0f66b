#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _site_step
short_description: A step of the playbooks site and audit (private)
version_added: 0.1.0
description:
  - Private to C(reconcile.kube.site) and C(reconcile.kube.audit), and may change in any release.
  - It runs on the controller, reads the play's variables, and sends nothing to a cluster.
author: The reconcile.kube maintainers
options:
  step:
    description:
      - V(plan) refuses misspelt variables and names the roles that are declared.
      - V(note_failure) records why a role died.
      - V(measure) gathers the conditions and related objects for the status.
      - V(end_site) and V(end_audit) return the table, the counts and the verdict. The latter also writes the report.
    type: str
    choices: [plan, note_failure, measure, end_site, end_audit]
    required: true
"""

EXAMPLES = r"""
- name: Check the variables
  reconcile.kube._site_step:
    step: plan
  register: _site
"""

RETURN = r"""
roles:
  description: The roles whose variables are set.
  returned: from every step but the last
  type: list
  elements: str
"""
