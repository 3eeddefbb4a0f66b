---
# Before ansible-core 2.19, passing a variable on would turn the number 1.10 into the text 1.1 unnoticed, and respell a time.
# The module refuses `unquoted` in their place.
# reconcile.kube.site hands over what it measured in _site_status, because it could not add to a variable set with -e.
- name: Report status
  reconcile.kube.cluster_operator_status:
    name: "{{ cluster_operator_status_name }}"
    version: >-
      {{ {'unquoted': true}
      if cluster_operator_status_version | default('') is number or cluster_operator_status_version.hour is defined
      else cluster_operator_status_version | default(omit) }}
    # Not `default`: it would take a reference to an undefined variable for no input, and so for health.
    conditions: >-
      {{ ((cluster_operator_status_conditions or [])
      if query('ansible.builtin.varnames', '^cluster_operator_status_conditions$') else [])
      + (_site_status.conditions | default([])) }}
    ignore_conditions: "{{ cluster_operator_status_ignore_conditions | default(omit) }}"
    related_objects: "{{ cluster_operator_status_related_objects | default(_site_status.related_objects) | default(omit) }}"
    degraded_inertia: "{{ cluster_operator_status_degraded_inertia | default(omit) }}"
    if_api_missing: "{{ cluster_operator_status_if_api_missing | default(omit) }}"
    on_conflict: "{{ cluster_operator_status_on_conflict | default(omit) }}"
    operator: "{{ cluster_operator_status_operator | default(omit) }}"
  register: cluster_operator_status_result
