---
- name: Converge the cluster
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Run the roles
      ansible.builtin.import_tasks: tasks/roles.yml
      vars:
        _site_roles_to_run: "{{ _site.roles }}"

    - name: Publish the counts
      reconcile.kube._site_step:
        step: end
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
