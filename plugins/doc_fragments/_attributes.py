from __future__ import annotations


class ModuleDocFragment:
    # For a module that writes.
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Predicts the result. Each write is sent as a dry run, so nothing is stored.
    support: full
  diff_mode:
    description: Shows what changes. Of anything from a Secret it shows only which keys.
    support: full
  action_group:
    description: C(module_defaults) for C(group/reconcile.kube.all) apply.
    support: full
    membership: [reconcile.kube.all]
"""

    INFO = r"""
options: {}
attributes:
  check_mode:
    description: The module never writes, so it runs as usual.
    support: full
  diff_mode:
    description: The module changes nothing, so there is no diff.
    support: N/A
  action_group:
    description: C(module_defaults) for C(group/reconcile.kube.all) apply.
    support: full
    membership: [reconcile.kube.all]
"""
