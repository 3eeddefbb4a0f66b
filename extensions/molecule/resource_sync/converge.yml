---
- name: Converge
  hosts: localhost
  gather_facts: false
  roles:
    - role: reconcile.kube.resource_sync
      vars:
        resource_sync_rules:
          - kind: Secret
            source: {namespace: sync-source, name: regcred}
            destination: {namespaces: [sync-team-*], exclude: [sync-team-legacy]}
