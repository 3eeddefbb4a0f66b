---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the ConfigMap
      ansible.builtin.command: kubectl get configmap app --namespace target-config --output json
      register: found
      changed_when: false

    - name: Both templates are rendered, and all else in them is as it was typed
      vars:
        stored: "{{ (found.stdout | from_json).data }}"
      ansible.builtin.assert:
        that:
          - (stored['pod.yaml'] | from_yaml).image == 'registry.example/app:1'
          - (stored['pod.yaml'] | from_yaml).env == [dict(name='WORKERS', value='010')]
          - "' alone ' in stored['pod.yaml']"
          - "stored['settings.json'] == '{\"level\":\"info\", \"ratio\": 1.10}'"
          - stored.version == '4.10'
