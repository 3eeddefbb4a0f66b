---
- name: Ensure the catalog registries
  reconcile.kube.catalog_registry:
    # The action plugin reads each option from the variable catalog_registry_OPTION.
    _options_from: catalog_registry
  register: catalog_registry_result
