---
- name: Read the cluster's file
  ansible.builtin.import_playbook: reconcile.kube.awx_inputs

- name: Keep the cluster converged
  ansible.builtin.import_playbook: reconcile.kube.watch
