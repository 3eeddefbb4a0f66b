---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read every Secret of that name
      ansible.builtin.command: kubectl get secrets --all-namespaces --field-selector metadata.name=regcred --output json
      register: found
      changed_when: false

    - name: The selected namespaces, and no others, have the source's data
      vars:
        secrets: "{{ (found.stdout | from_json)['items'] }}"
      ansible.builtin.assert:
        that:
          - secrets | map(attribute='metadata.namespace') | sort == ['sync-source', 'sync-team-a', 'sync-team-b']
          - secrets | map(attribute='data.token') | map('b64decode') | unique == ['example']
