---
- name: Converge
  hosts: localhost
  gather_facts: false
  roles:
    - role: reconcile.kube.catalog_registry
      vars:
        catalog_registry_src: ../../../examples/catalogs.yaml
        catalog_registry_namespace: catalogs
        catalog_registry_wait: false  # This cluster has no node.
