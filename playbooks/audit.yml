---
- name: Audit the cluster
  hosts: "{{ lookup('reconcile.kube._play_keyword', 'hosts') }}"
  connection: local
  gather_facts: false
  # Drift is whatever reconcile.kube.site would write.
  check_mode: true
  tasks:
    - name: Begin
      ansible.builtin.import_tasks: tasks/begin.yml
      vars:
        _only_reads: true

    - name: Work through the hosts of an inventory
      reconcile.kube._audit:
        ahead: true
      run_once: true
      register: _ahead

    - name: Compare the cluster with the variables
      reconcile.kube._audit:
      when: inventory_hostname not in _ahead.quiet
      register: _audit
      # The next task counts a host that left no findings as failed.
      ignore_errors: true  # noqa: ignore-errors
      ignore_unreachable: true

    - name: Publish the counts, and write the reports
      reconcile.kube._site_step:
        step: end_audit
      run_once: true
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
