---
- name: Converge
  hosts: localhost
  gather_facts: false
  roles:
    - role: reconcile.kube.target_config
      vars:
        target_config_namespace: target-config
        target_config_configmaps:
          - {name: app, src: pod.yaml}
          - {name: app, key: settings.json, template: '{"level":"${VERBOSITY}", "ratio": 1.10}'}
        target_config_image: registry.example/app:1
        target_config_env: {WORKERS: "010"}
        target_config_version: "4.10"
