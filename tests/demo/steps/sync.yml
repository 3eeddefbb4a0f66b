---
- name: Give every team the pull secret and the shared settings
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Sync
      reconcile.kube.resource_sync:
        rules:
          - kind: Secret
            source: {namespace: platform, name: regcred}
            destination: {namespaces: [team-*]}
          - kind: ConfigMap
            source: {namespace: platform, name: settings}
            destination: {namespaces: [team-*]}
      register: sync

    - name: Show the counts
      ansible.builtin.debug:
        var: sync.summary
