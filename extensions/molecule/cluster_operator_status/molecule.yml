---
scenario:
  name: cluster_operator_status
