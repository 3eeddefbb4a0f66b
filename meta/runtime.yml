---
requires_ansible: ">=2.15.0"
action_groups:
  all:
    - catalog_registry
    - catalog_registry_info
    - cluster_operator_status
    - etcd_env_info
    - etcd_quorum_info
    - resource_sync
    - resource_sync_info
    - target_config
