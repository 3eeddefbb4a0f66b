---
- name: Bring the revision into service, or put the old manifest back
  reconcile.kube._static_pod_rollout:
    step: install
  register: static_pod_rollout_result
