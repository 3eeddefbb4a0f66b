---
- name: Check that the node can take the revision
  reconcile.kube._static_pod_rollout:
    step: check
  register: static_pod_rollout_checked
