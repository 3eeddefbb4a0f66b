---
- name: Audit the cluster
  hosts: localhost
  connection: local
  gather_facts: false
  # Drift is whatever reconcile.kube.site would write.
  check_mode: true
  tasks:
    - name: Predict what the roles would do
      ansible.builtin.import_tasks: tasks/roles.yml
      vars:
        _site_roles_to_run: "{{ _site.roles | reject('eq', 'cluster_operator_status') }}"

    - name: Choose the further checks
      reconcile.kube._audit_step:
        step: choose
      register: _audit

    - name: Run them
      ansible.builtin.include_tasks: tasks/audit/{{ _audit_check }}.yml
      loop: "{{ _audit.checks }}"
      loop_control:
        loop_var: _audit_check

    - name: Publish the counts
      reconcile.kube._audit_step:
        step: end
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
