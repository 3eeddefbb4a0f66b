---
- name: Ask the etcd members
  reconcile.kube.etcd_quorum_info:
    _options_from: {role: target_config}
  register: _audit_etcd
  ignore_errors: true
