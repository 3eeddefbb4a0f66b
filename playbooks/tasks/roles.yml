---
- name: Refuse to pick roles by tag
  reconcile.kube._site_step:
    step: tags
  tags: [never, resource_sync, catalog_registry, target_config, cluster_operator_status]

- name: Check the variables
  reconcile.kube._site_step:
    step: plan
  register: _site

# Included, so that a role that is not declared costs neither a fork nor its imports.
- name: Run each role, and go on if it fails
  ansible.builtin.include_role:
    name: reconcile.kube.{{ _site_role }}
    # The module checks the values, and its errors quote no credential.
    rolespec_validate: false
    apply:
      ignore_errors: true
  loop: "{{ _site_roles_to_run }}"
  loop_control:
    loop_var: _site_role
