---
- name: Store a revision
  hosts: localhost
  gather_facts: false
  roles:
    - reconcile.kube.target_config
