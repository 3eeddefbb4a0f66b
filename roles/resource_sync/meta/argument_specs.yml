---
argument_specs:
  main:
    short_description: Keep copies of Secrets and ConfigMaps across namespaces and clusters
    description:
      - Runs M(reconcile.kube.resource_sync), which documents the options, and leaves its result in C(resource_sync_result).
      - The connection comes from C(reconcile_kube_connection).
    options:
      resource_sync_rules:
        description: What to copy, and where to. Required unless O(resource_sync_state=absent).
        type: list
      resource_sync_state:
        description: V(present) (the default), or V(absent) to delete every copy of the set.
        type: str
      resource_sync_sync_set:
        description: Names the owner of the copies.
        type: str
      resource_sync_prune:
        description: Delete the set's copies that no rule wants. Off by default.
        type: bool
      resource_sync_prune_limit:
        description: The most copies that one run may prune in a cluster, 25 by default.
        type: int
      resource_sync_allowed_namespaces:
        description: Names or globs of the only namespaces to work in.
        type: list
      resource_sync_on_missing_source:
        description: V(fail) (the default), V(keep) or V(delete).
        type: str
      resource_sync_on_conflict:
        description: V(fail) (the default), V(skip), V(adopt) or V(adopt_if_equal).
        type: str
      resource_sync_clusters:
        description: More clusters, each a name with connection options.
        type: list
      resource_sync_rollout:
        description: The waves in which consumers get a change, and what follows a failure.
        type: dict
      resource_sync_operator:
        description: The operator resource that governs the run and receives its condition.
        type: dict
