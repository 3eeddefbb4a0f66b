---
- name: Check the health of the catalogs
  reconcile.kube.catalog_registry_info:
    _options_from: {role: catalog_registry}
  register: _audit_catalogs
  ignore_errors: true
