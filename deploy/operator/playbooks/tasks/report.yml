---
- name: Write the resource's status
  operator_report:
  register: report

- name: Report one ClusterOperator for all resources
  when: lookup('ansible.builtin.env', 'CLUSTER_OPERATOR_NAME') != ''
  ignore_errors: true # noqa: ignore-errors
  block:
    - name: Read the conditions of all resources
      operator_overview:
      register: overview

    - name: Run the status role
      ansible.builtin.import_role:
        name: reconcile.kube.cluster_operator_status
        rolespec_validate: false
      vars:
        cluster_operator_status_name: "{{ lookup('ansible.builtin.env', 'CLUSTER_OPERATOR_NAME') }}"
        cluster_operator_status_version: "{{ lookup('ansible.builtin.env', 'RELEASE_VERSION') }}"
        cluster_operator_status_conditions: "{{ overview.conditions }}"
        cluster_operator_status_related_objects: "{{ overview.related_objects }}"
        cluster_operator_status_observed_at: "{{ overview.observed_at }}"
        cluster_operator_status_degraded_inertia: 2m
      when: overview is not failed

- name: Keep the finalizer until the removal succeeds
  ansible.builtin.fail:
    msg: "{{ report.failure }}"
  when: report.retry
