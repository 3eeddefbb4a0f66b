---
argument_specs:
  main:
    short_description: Render templates into ConfigMaps, behind an etcd quorum gate
    description:
      - Runs M(reconcile.kube.target_config), whose documentation has the details. Its result is in C(target_config_result).
      - The connection comes from C(reconcile_kube_connection).
    options:
      target_config_namespace:
        description: The namespace of the ConfigMaps.
        type: str
        required: true
      target_config_configmaps:
        description: What to render, each a C(name) with C(src) or C(template), and maybe C(key), C(gated), C(restart_group).
        type: list
        required: true
      target_config_image:
        description: The value of C(${IMAGE}).
        type: str
      target_config_operator_image:
        description: The value of C(${OPERATOR_IMAGE}).
        type: str
      target_config_env:
        description: The variables that C(${COMPUTED_ENV_VARS}) lists, as text.
        type: dict
      target_config_compute_env:
        description: Start from the environment that M(reconcile.kube.etcd_env_info) computes. Off by default.
        type: bool
      target_config_profile:
        description: The variable names of the computed environment, V(etcd-3.5) (the default) or V(etcd-3.6).
        type: str
      target_config_variables:
        description: More placeholders and their values, as text.
        type: dict
      target_config_version:
        description: The value of the key C(version).
        type: str
      target_config_log_level:
        description: Decides C(${VERBOSITY}). By default, the operator resource's, or else V(Normal).
        type: str
      target_config_force_redeployment_reason:
        description: The value of the key C(forceRedeploymentReason). By default, the operator resource's.
        type: str
      target_config_ip_family:
        description: V(auto) (the default), V(ipv4) or V(ipv6).
        type: str
      target_config_state:
        description: V(present) (the default) or V(absent).
        type: str
      target_config_revisions:
        description: How many numbered copies of each gated ConfigMap to keep, for C(reconcile.kube.rollout). None by default.
        type: int
      target_config_quorum_gate:
        description: V(auto) (the default), V(always) or V(never).
        type: str
      target_config_etcd:
        description: How to reach the etcd members, and how long they get to settle.
        type: dict
      target_config_on_conflict:
        description: V(fail) (the default), V(skip) or V(adopt).
        type: str
      target_config_operator:
        description: The operator resource that governs the run and receives its condition.
        type: dict
