---
- name: Check the variables
  reconcile.kube._site_step:
    step: plan
  register: _site

- name: Run each role that is declared
  ansible.builtin.include_tasks: role.yml
  loop: "{{ _site.roles | reject('==', 'cluster_operator_status') | list }}"
  loop_control:
    loop_var: _site_role

- name: Gather their conditions
  reconcile.kube._site_step:
    step: measure
  register: _site
