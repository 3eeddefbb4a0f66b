---
scenario:
  name: catalog_registry
