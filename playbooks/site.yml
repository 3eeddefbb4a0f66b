---
- name: Converge the cluster
  hosts: "{{ lookup('reconcile.kube._play_keyword', 'hosts') }}"
  serial: "{{ query('reconcile.kube._play_keyword', 'serial') }}"
  connection: local
  gather_facts: false
  tasks:
    - name: Begin
      ansible.builtin.import_tasks: tasks/begin.yml

    - name: Work through the hosts of an inventory
      reconcile.kube._site_ahead:
      run_once: true
      register: _ahead

    # Included, so that a role that is not declared costs neither a fork nor its imports. Every host loops
    # over the same roles, because Ansible would mix up the order of lists that differ.
    - name: Run each role, and go on if it fails
      ansible.builtin.include_role:
        name: reconcile.kube.{{ _site_role }}
        # The module checks the values, and its errors quote no credential.
        rolespec_validate: false
        apply:
          when: _site_role in _site.hosts[inventory_hostname].roles
          ignore_errors: true
          ignore_unreachable: true
      loop: "{{ [] if inventory_hostname in _ahead.quiet else _site.roles }}"
      loop_control:
        loop_var: _site_role

    - name: Publish the counts
      reconcile.kube._site_step:
        step: end_site
      run_once: true
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
