---
- name: Converge the cluster
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Run the roles
      ansible.builtin.import_tasks: tasks/roles.yml
      vars:
        _site_auditing: false

    - name: Count
      reconcile.kube._site_step:
        step: end_site
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
      vars:
        _site_stats: {reconcile_kube_site: "{{ _site_end.stats }}"}
