---
scenario:
  name: target_config
