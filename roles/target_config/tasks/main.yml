---
# Before ansible-core 2.19, passing a variable on would turn the number 4.10 into the text 4.1 unnoticed, and respell a time.
# The module refuses `unquoted` in their place.
- name: Render the ConfigMaps
  reconcile.kube.target_config:
    namespace: "{{ target_config_namespace }}"
    configmaps: "{{ target_config_configmaps }}"
    image: "{{ target_config_image | default(omit) }}"
    operator_image: "{{ target_config_operator_image | default(omit) }}"
    env: "{{ target_config_env | default(omit) }}"
    compute_env: "{{ target_config_compute_env | default(omit) }}"
    profile: "{{ target_config_profile | default(omit) }}"
    variables: "{{ target_config_variables | default(omit) }}"
    version: >-
      {{ {'unquoted': true}
      if target_config_version | default('') is number or target_config_version.hour is defined
      else target_config_version | default(omit) }}
    log_level: "{{ target_config_log_level | default(omit) }}"
    force_redeployment_reason: >-
      {{ {'unquoted': true}
      if target_config_force_redeployment_reason | default('') is number
      or target_config_force_redeployment_reason.hour is defined
      else target_config_force_redeployment_reason | default(omit) }}
    ip_family: "{{ target_config_ip_family | default(omit) }}"
    state: "{{ target_config_state | default(omit) }}"
    quorum_gate: "{{ target_config_quorum_gate | default(omit) }}"
    etcd: "{{ target_config_etcd | default(omit) }}"
    on_conflict: "{{ target_config_on_conflict | default(omit) }}"
    operator: "{{ target_config_operator | default(omit) }}"
  register: target_config_result
