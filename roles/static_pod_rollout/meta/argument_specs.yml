---
argument_specs:
  main:
    short_description: Roll a revision of etcd's static pod out to one node, and back if it fails
    description:
      - Run it in a play with C(serial) set to 1, as a user who may write the manifest.
      - Its result is in C(static_pod_rollout_result).
      - The connection to the cluster comes from C(reconcile_kube_connection), and is made from the controller.
    options:
      target_config_namespace:
        description: The namespace of the revisions, and of the lock.
        type: str
        required: true
      target_config_etcd:
        description: How to reach the etcd members, as for M(reconcile.kube.target_config).
        type: dict
      static_pod_rollout_hosts:
        description: The inventory pattern of the nodes, for the playbook C(reconcile.kube.rollout). By default V(etcd).
        type: raw
      static_pod_rollout_configmap:
        description: The ConfigMap whose revisions are installed. By default V(etcd-pod).
        type: str
      static_pod_rollout_revision:
        description: The number of the revision. By default the latest; an earlier one goes back to it.
        type: int
      static_pod_rollout_dest:
        description: The manifest on the node. By default V(/etc/kubernetes/manifests/etcd.yaml).
        type: str
      static_pod_rollout_node_name:
        description: The Node's name. By default C(inventory_hostname).
        type: str
      static_pod_rollout_variables:
        description: The values of the C(${NAME}) placeholders that differ by node, as text.
        type: dict
      static_pod_rollout_timeout:
        description: Seconds for the new pod and its member to become healthy. By default 300.
        type: float
