---
- name: Ensure the catalog registries
  reconcile.kube.catalog_registry:
    src: "{{ catalog_registry_src | default(omit) }}"
    definition: "{{ catalog_registry_definition | default(omit) }}"
    namespace: "{{ catalog_registry_namespace | default(omit) }}"
    name: "{{ catalog_registry_name | default(omit) }}"
    label_selector: "{{ catalog_registry_label_selector | default(omit) }}"
    mode: "{{ catalog_registry_mode | default(omit) }}"
    state: "{{ catalog_registry_state | default(omit) }}"
    on_conflict: "{{ catalog_registry_on_conflict | default(omit) }}"
    configmap_server_image: "{{ catalog_registry_configmap_server_image | default(omit) }}"
    opm_image: "{{ catalog_registry_opm_image | default(omit) }}"
    util_image: "{{ catalog_registry_util_image | default(omit) }}"
    startup_timeout: "{{ catalog_registry_startup_timeout | default(omit) }}"
    wait: "{{ catalog_registry_wait | default(omit) }}"
    wait_timeout: "{{ catalog_registry_wait_timeout | default(omit) }}"
  register: catalog_registry_result
