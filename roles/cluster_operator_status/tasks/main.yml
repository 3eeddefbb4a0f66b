---
- name: Report status
  reconcile.kube.cluster_operator_status:
    # The action plugin reads each option from the variable cluster_operator_status_OPTION.
    _options_from: cluster_operator_status
  register: cluster_operator_status_result
