---
# This scenario needs nodes. tests/node/target/test_rollout.py starts them, and sets KUBEADM_EXAMPLE to a copy of
# examples/kubeadm that describes them.
scenario:
  name: static_pod_rollout
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${KUBEADM_EXAMPLE}/inventory.yml
        - --extra-vars=@${KUBEADM_EXAMPLE}/cluster.yml
        - --extra-vars=reconcile_kube_base_dir=${KUBEADM_EXAMPLE}
