---
- name: Converge
  hosts: etcd
  gather_facts: false
  become: true
  serial: 1
  roles:
    - reconcile.kube.static_pod_rollout
