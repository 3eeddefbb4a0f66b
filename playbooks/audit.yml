---
- name: Audit the cluster
  hosts: "{{ lookup('reconcile.kube._play_host') }}"
  connection: local
  gather_facts: false
  # Drift is whatever reconcile.kube.site would write.
  check_mode: true
  tasks:
    - name: Refuse to pick roles by tag
      ansible.builtin.import_tasks: tasks/tags.yml

    - name: Compare the cluster with the variables
      reconcile.kube._audit:
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
