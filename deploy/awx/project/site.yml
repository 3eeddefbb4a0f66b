---
- name: Read the cluster's file and the survey's answers
  ansible.builtin.import_playbook: reconcile.kube.awx_inputs

- name: Converge the cluster
  ansible.builtin.import_playbook: reconcile.kube.site
