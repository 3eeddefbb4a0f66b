---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the registry
      ansible.builtin.command: kubectl get deployment/widgets service/widgets configmap/widgets --namespace catalogs --output json
      register: found
      changed_when: false

    - name: The Service leads to a server that reads the content
      vars:
        pod: "{{ (found.stdout | from_json)['items'][0].spec.template }}"
        service: "{{ (found.stdout | from_json)['items'][1] }}"
      ansible.builtin.assert:
        that:
          - pod.spec.containers[0].command | join(' ') is match('configmap-server -c widgets-[0-9a-f]+-0 -n catalogs$')
          - service.spec.selector['olm.catalogSource'] == pod.metadata.labels['olm.catalogSource']
