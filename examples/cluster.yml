---
# ansible-playbook reconcile.kube.site -e @cluster.yml
resource_sync_rules:
  - kind: Secret
    source: {namespace: platform, name: regcred}
    destination: {namespaces: [team-*]}
  - kind: ConfigMap
    source: {namespace: platform, name: settings}
    destination: {namespaces: [team-*]}

catalog_registry_content:
  - {name: widgets, src: catalog/}
catalog_registry_namespace: olm

target_config_namespace: etcd
target_config_quorum_gate: never  # This playground has no etcd. With one, set target_config_etcd instead.
target_config_image: registry.example/etcd:3.5.20
target_config_env: {ETCD_DATA_DIR: /var/lib/etcd}
target_config_configmaps:
  - {name: etcd-pod, src: etcd-pod.yaml}
  - {name: restore-etcd-pod, src: restore-etcd-pod.yaml, gated: false}

cluster_operator_status_name: platform
cluster_operator_status_version: "1.4.0"
