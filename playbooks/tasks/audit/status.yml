---
- name: Predict the status
  ansible.builtin.import_role:
    name: reconcile.kube.cluster_operator_status
    rolespec_validate: false
  vars:
    _site_role: cluster_operator_status
  ignore_errors: true # noqa: ignore-errors
