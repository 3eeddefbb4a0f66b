---
# Runs only if --tags names a role, which would otherwise select nothing and pass.
- name: Check the tags
  reconcile.kube._site_step:
    step: plan
  run_once: true
  tags: [never, resource_sync, catalog_registry, target_config, cluster_operator_status]

- name: Check the variables
  reconcile.kube._site_step:
    step: plan
  run_once: true
  register: _site
