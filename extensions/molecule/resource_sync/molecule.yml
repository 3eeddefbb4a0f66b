---
scenario:
  name: resource_sync
