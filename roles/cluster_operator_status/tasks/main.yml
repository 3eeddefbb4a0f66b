---
# Before ansible-core 2.19, passing a variable on would turn the number 1.10 into the text 1.1 unnoticed.
- name: Refuse a number as the version
  ansible.builtin.fail:
    msg: cluster_operator_status_version must be text; put it in quotes.
  when: cluster_operator_status_version | default('') is number

# reconcile.kube.site hands over what it measured in _site_status, because it could not add to a variable set with -e.
- name: Report status
  reconcile.kube.cluster_operator_status:
    name: "{{ cluster_operator_status_name }}"
    version: "{{ cluster_operator_status_version | default(omit) }}"
    conditions: "{{ (cluster_operator_status_conditions | default([], true)) + (_site_status.conditions | default([])) }}"
    ignore_conditions: "{{ cluster_operator_status_ignore_conditions | default(omit) }}"
    related_objects: "{{ cluster_operator_status_related_objects | default(_site_status.related_objects) | default(omit) }}"
    degraded_inertia: "{{ cluster_operator_status_degraded_inertia | default(omit) }}"
    if_api_missing: "{{ cluster_operator_status_if_api_missing | default(omit) }}"
    on_conflict: "{{ cluster_operator_status_on_conflict | default(omit) }}"
    operator: "{{ cluster_operator_status_operator | default(omit) }}"
  register: cluster_operator_status_result
