---
# ansible-playbook reconcile.kube.site -e @cluster.yml
# ansible-playbook reconcile.kube.rollout -i inventory.yml -e @cluster.yml
target_config_namespace: kube-system
target_config_configmaps:
  - {name: etcd-pod, src: etcd.yaml}
target_config_image: registry.k8s.io/etcd:3.5.16-0
target_config_revisions: 5
target_config_etcd:
  # Copy the three files from /etc/kubernetes/pki/etcd on any control-plane node.
  ca_cert: pki/ca.crt
  client_cert: pki/healthcheck-client.crt
  client_key: pki/healthcheck-client.key

static_pod_rollout_variables:
  NODE_NAME: "{{ inventory_hostname }}"
  NODE_IP: "{{ node_ip }}"
