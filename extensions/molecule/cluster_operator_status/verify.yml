---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the ClusterOperator
      ansible.builtin.command: kubectl get clusteroperator molecule --output json
      register: found
      changed_when: false

    - name: It is available at its version, and degraded for the given cause
      vars:
        status: "{{ (found.stdout | from_json).status }}"
        true_conditions: "{{ status.conditions | selectattr('status', '==', 'True') }}"
      ansible.builtin.assert:
        that:
          - true_conditions | map(attribute='type') | sort == ['Available', 'Degraded', 'Upgradeable']
          - status.conditions | selectattr('type', '==', 'Degraded') | map(attribute='reason') | list == ['Backup_Late']
          - status.versions | map(attribute='version') | list == ['1.10']
