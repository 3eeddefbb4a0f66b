---
# Name each host as `kubectl get nodes` does, or set static_pod_rollout_node_name on it.
etcd:
  hosts:
    cp-1: {node_ip: 192.0.2.11}
    cp-2: {node_ip: 192.0.2.12}
    cp-3: {node_ip: 192.0.2.13}
