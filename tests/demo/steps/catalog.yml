---
- name: Serve an operator catalog
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Ensure the registry
      reconcile.kube.catalog_registry:
        src: ../../../examples/catalogs.yaml
        namespace: olm
        wait: "{{ has_node }}"

    - name: Check it, and ask for its packages
      reconcile.kube.catalog_registry_info:
        namespace: olm
        query: true
      register: olm

    - name: Show the answer
      ansible.builtin.debug:
        var: olm.catalogs
