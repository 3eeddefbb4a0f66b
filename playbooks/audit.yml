---
- name: Audit the cluster
  hosts: localhost
  connection: local
  gather_facts: false
  # Drift is whatever reconcile.kube.site would write.
  check_mode: true
  tasks:
    - name: Predict what the roles would do
      ansible.builtin.import_tasks: tasks/roles.yml
      vars:
        _site_auditing: true

    - name: Check the health of the catalogs
      reconcile.kube.catalog_registry_info:
        src: "{{ catalog_registry_src | default(omit) }}"
        definition: "{{ catalog_registry_definition | default(omit) }}"
        namespace: "{{ catalog_registry_namespace | default(omit) }}"
        name: "{{ catalog_registry_name | default(omit) }}"
        label_selector: "{{ catalog_registry_label_selector | default(omit) }}"
        mode: "{{ catalog_registry_mode | default(omit) }}"
      register: _site_catalogs
      ignore_errors: true
      when: "'catalog_registry' in _site.accepted and catalog_registry_state | default('') | lower != 'absent'"

    - name: Ask the etcd members
      reconcile.kube.etcd_quorum_info:
        namespace: "{{ target_config_namespace }}"
        etcd: "{{ target_config_etcd | default(omit) }}"
      register: _site_etcd
      ignore_errors: true
      when:
        - "'target_config' in _site.accepted"
        - target_config_etcd is defined or target_config_result.quorum.reason | default('NotAsked') not in ['GateOff', 'NotAsked']

    - name: List the copies for the report
      reconcile.kube.resource_sync_info:
        rules: "{{ resource_sync_rules }}"
        sync_set: "{{ resource_sync_sync_set | default(omit) }}"
        prune: false
        allowed_namespaces: "{{ resource_sync_allowed_namespaces | default(omit) }}"
        on_missing_source: "{{ resource_sync_on_missing_source | default(omit) }}"
        on_conflict: "{{ resource_sync_on_conflict | default(omit) }}"
        clusters: "{{ resource_sync_clusters | default(omit) }}"
      register: _site_copies
      # The role has reported any failure, and a failed task would print every copy.
      failed_when: false
      when:
        - "'resource_sync' in _site.accepted"
        - reconcile_kube_report | default('', true) | length > 0
        - resource_sync_rules is defined and resource_sync_result.summary.unchanged > 0

    - name: Count, and write the report
      reconcile.kube._site_step:
        step: end_audit
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
      vars:
        _site_stats: {reconcile_kube_audit: "{{ _site_end.stats }}"}
