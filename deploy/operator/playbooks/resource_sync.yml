---
- name: Reconcile a ResourceSync
  hosts: localhost
  gather_facts: false
  environment:
    RECONCILE_KUBE_PRIMARY_RESOURCE: ResourceSync.reconcile.kube/{{ ansible_operator_meta.name }}
    RECONCILE_KUBE_PRIMARY_UID: "{{ _reconcile_kube_resourcesync.metadata.uid }}"
    RECONCILE_KUBE_PRIMARY_CREATED: "{{ _reconcile_kube_resourcesync.metadata.creationTimestamp }}"
  tasks:
    # A failure goes into the status. After a failed run, ansible-operator would back off for up to 17 minutes.
    - name: Reconcile
      ignore_errors: true # noqa: ignore-errors
      block:
        - name: Turn the resource into the role's variables
          operator_plan:
          register: plan
          no_log: true # The variables may hold a Secret's inline values.

        - name: Run the role
          ansible.builtin.import_role:
            name: reconcile.kube.resource_sync
            rolespec_validate: false # The CRD and the module check the values.
          when: plan.apply

        - name: Remove the copies in the operator's own cluster
          reconcile.kube.resource_sync:
            sync_set: "{{ plan.removal.sync_set }}"
            state: absent
          register: removal
          when: plan.removal != {}

    - name: Report
      ansible.builtin.import_tasks: tasks/report.yml
