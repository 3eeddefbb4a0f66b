---
- name: Converge the cluster
  hosts: "{{ lookup('reconcile.kube._play_host') }}"
  connection: local
  gather_facts: false
  tasks:
    - name: Refuse to pick roles by tag
      ansible.builtin.import_tasks: tasks/tags.yml

    - name: Check the variables
      reconcile.kube._site_step:
        step: plan
      register: _site

    # Included, so that a role that is not declared costs neither a fork nor its imports.
    - name: Run each role, and go on if it fails
      ansible.builtin.include_role:
        name: reconcile.kube.{{ _site_role }}
        # The module checks the values, and its errors quote no credential.
        rolespec_validate: false
        apply:
          ignore_errors: true
      loop: "{{ _site.roles }}"
      loop_control:
        loop_var: _site_role

    - name: Publish the counts
      reconcile.kube._site_step:
        step: end
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
