---
- name: Sync Secrets and ConfigMaps
  reconcile.kube.resource_sync:
    # The action plugin reads each option from the variable resource_sync_OPTION.
    _options_from: resource_sync
  register: resource_sync_result
