---
- name: List the copies for the report
  reconcile.kube.resource_sync_info:
    _options_from: {role: resource_sync, except: [prune]}
    prune: false
  register: _audit_copies
  # The role has reported any failure, and a failed task would print every copy.
  failed_when: false
