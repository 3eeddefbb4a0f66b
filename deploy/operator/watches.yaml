---
# Each blacklist names the kinds that the role reads but does not own. The proxy would watch them, and hold them all in memory.
- kind: ResourceSync
  playbook: playbooks/resource_sync.yml
  <<: &common
    group: reconcile.kube
    version: v1alpha1
    reconcilePeriod: 1m
    snakeCaseParameters: false # It would rename keys such as ca-bundle.crt and LOG_LEVEL.
    markUnsafe: true # Jinja in a resource stays text.
    manageStatus: false # It would write twice in every run. The playbooks write the status when it changes.
    finalizer:
      name: reconcile.kube/cleanup
      vars: {finalizing: true} # With only vars, the same playbook runs.
  blacklist:
    - {group: "", version: v1, kind: Namespace}
    - {group: apps, version: v1, kind: DaemonSet}
    - {group: apps, version: v1, kind: Deployment}
    - {group: apps, version: v1, kind: StatefulSet}
    - {group: config.openshift.io, version: v1, kind: ClusterOperator}

- kind: CatalogRegistry
  playbook: playbooks/catalog_registry.yml
  <<: *common
  blacklist:
    - {group: "", version: v1, kind: Event}
    - {group: "", version: v1, kind: Namespace}
    - {group: "", version: v1, kind: Pod}
    - {group: apps, version: v1, kind: ReplicaSet}
    - {group: config.openshift.io, version: v1, kind: ClusterOperator}
    - {group: config.openshift.io, version: v1, kind: ClusterVersion}
    - {group: discovery.k8s.io, version: v1, kind: EndpointSlice}

- kind: TargetConfig
  playbook: playbooks/target_config.yml
  <<: *common
  blacklist:
    - {group: "", version: v1, kind: Node}
    - {group: "", version: v1, kind: Pod}
    - {group: "", version: v1, kind: Secret}
    - {group: apps, version: v1, kind: Deployment}
    - {group: config.openshift.io, version: v1, kind: ClusterOperator}
    - {group: config.openshift.io, version: v1, kind: Infrastructure}
    - {group: config.openshift.io, version: v1, kind: Network}
    - {group: operator.openshift.io, version: v1, kind: Etcd}
