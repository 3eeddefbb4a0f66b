---
- name: Converge the cluster
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Run the reconcilers
      ansible.builtin.import_tasks: tasks/reconcilers.yml

    - name: Report status
      ansible.builtin.include_tasks: tasks/role.yml
      vars:
        _site_role: cluster_operator_status
        _site_status: "{{ _site.status }}"
      when: "'cluster_operator_status' in _site.roles"

    - name: Count
      reconcile.kube._site_step:
        step: end_site
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
      vars:
        _site_stats: {reconcile_kube_site: "{{ _site_end.stats }}"}
