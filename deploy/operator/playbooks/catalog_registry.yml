---
- name: Reconcile a CatalogRegistry
  hosts: localhost
  gather_facts: false
  environment:
    RECONCILE_KUBE_PRIMARY_RESOURCE: CatalogRegistry.reconcile.kube/{{ ansible_operator_meta.name }}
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
            name: reconcile.kube.catalog_registry
            rolespec_validate: false # The CRD and the module check the values.
          when: plan.apply

        - name: Remove the catalogs that are no longer declared
          reconcile.kube.catalog_registry:
            definition: "{{ plan.removal.definition }}"
            on_conflict: skip
            state: absent
          register: removal
          when: plan.removal != {} and catalog_registry_result is not failed

    - name: Report
      ansible.builtin.import_tasks: tasks/report.yml
