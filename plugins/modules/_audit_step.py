#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _audit_step
short_description: A step of the playbook audit (private)
version_added: 0.1.0
description:
  - Private to C(reconcile.kube.audit), and may change in any release.
  - It runs on the controller, reads the roles' results, and sends nothing to a cluster.
author: The reconcile.kube maintainers
options:
  step:
    description:
      - V(choose) names the checks that follow the roles.
      - V(end) publishes the counts, writes the report, and returns the table and the verdict.
    type: str
    choices: [choose, end]
    required: true
"""

EXAMPLES = r"""
- name: Choose the further checks
  reconcile.kube._audit_step:
    step: choose
  register: _audit
"""

RETURN = r"""
checks:
  description: The checks that have something to find out.
  returned: from V(choose)
  type: list
  elements: str
"""
