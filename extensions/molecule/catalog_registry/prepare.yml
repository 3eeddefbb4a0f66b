---
- name: Prepare
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Create the namespace
      ansible.builtin.command: kubectl create namespace catalogs
      changed_when: true
