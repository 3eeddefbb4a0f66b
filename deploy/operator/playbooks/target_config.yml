---
- name: Reconcile a TargetConfig
  hosts: localhost
  gather_facts: false
  environment:
    RECONCILE_KUBE_PRIMARY_RESOURCE: TargetConfig.reconcile.kube/{{ ansible_operator_meta.name }}
  tasks:
    # A failure goes into the status. After a failed run, ansible-operator would back off for up to 17 minutes.
    - name: Reconcile
      ignore_errors: true # noqa: ignore-errors
      block:
        - name: Turn the resource into the role's variables
          operator_plan:
          register: plan

        - name: Run the role
          ansible.builtin.import_role:
            name: reconcile.kube.target_config
            rolespec_validate: false # The CRD and the module check the values.
          when: plan.apply

        - name: Remove the ungated ConfigMaps that are no longer declared
          reconcile.kube.target_config:
            namespace: "{{ plan.removal.namespace }}"
            configmaps: "{{ plan.removal.configmaps }}"
            quorum_gate: never # Gated ConfigMaps are never among them.
            on_conflict: skip
            state: absent
          register: removal
          when: plan.removal != {} and target_config_result is not failed

    - name: Report
      ansible.builtin.import_tasks: tasks/report.yml
