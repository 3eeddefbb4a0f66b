---
- name: Prepare
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Create the source and the namespaces
      ansible.builtin.command: kubectl apply --filename {{ playbook_dir }}/files/objects.yml
      changed_when: true
