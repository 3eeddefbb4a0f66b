---
- name: Render the ConfigMaps
  reconcile.kube.target_config:
    # The action plugin reads each option from the variable target_config_OPTION.
    _options_from: target_config
  register: target_config_result
