---
- name: Check the variables
  reconcile.kube._site_step:
    step: plan
  register: _site

- name: Sync
  ansible.builtin.import_tasks: role.yml
  vars:
    _site_role: resource_sync

- name: Catalogs
  ansible.builtin.import_tasks: role.yml
  vars:
    _site_role: catalog_registry

- name: Target config
  ansible.builtin.import_tasks: role.yml
  vars:
    _site_role: target_config

- name: Gather their conditions
  reconcile.kube._site_step:
    step: measure
  register: _site

- name: Status
  ansible.builtin.import_tasks: role.yml
  vars:
    _site_role: cluster_operator_status
    _site_status: "{{ _site.status }}"
  when: _site.predictable or not _site_auditing
