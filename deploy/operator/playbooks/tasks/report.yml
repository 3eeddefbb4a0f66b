---
- name: Write the resource's status
  operator_report:
  register: report

- name: Report one ClusterOperator for all resources
  when: lookup('ansible.builtin.env', 'CLUSTER_OPERATOR_NAME') != ''
  ignore_errors: true # noqa: ignore-errors
  block:
    - name: Read the conditions of all resources
      operator_survey:
      register: survey

    - name: Run the status role
      ansible.builtin.import_role:
        name: reconcile.kube.cluster_operator_status
      vars:
        cluster_operator_status_name: "{{ lookup('ansible.builtin.env', 'CLUSTER_OPERATOR_NAME') }}"
        cluster_operator_status_version: "{{ lookup('ansible.builtin.env', 'RELEASE_VERSION') }}"
        cluster_operator_status_conditions: "{{ survey.conditions }}"
        cluster_operator_status_related_objects: "{{ survey.related_objects }}"
        cluster_operator_status_degraded_inertia: 2m
      when: survey is not failed

- name: Keep the finalizer until the removal succeeds
  ansible.builtin.fail:
    msg: "{{ report.failure }}"
  when: report.retry
