---
- name: Sync Secrets and ConfigMaps
  reconcile.kube.resource_sync:
    rules: "{{ resource_sync_rules | default(omit) }}"
    state: "{{ resource_sync_state | default(omit) }}"
    sync_set: "{{ resource_sync_sync_set | default(omit) }}"
    prune: "{{ resource_sync_prune | default(omit) }}"
    prune_limit: "{{ resource_sync_prune_limit | default(omit) }}"
    allowed_namespaces: "{{ resource_sync_allowed_namespaces | default(omit) }}"
    on_missing_source: "{{ resource_sync_on_missing_source | default(omit) }}"
    on_conflict: "{{ resource_sync_on_conflict | default(omit) }}"
    clusters: "{{ resource_sync_clusters | default(omit) }}"
    operator: "{{ resource_sync_operator | default(omit) }}"
  register: resource_sync_result
