---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the ConfigMap and the mirror pods
      ansible.builtin.command: >-
        kubectl get --namespace kube-system --output json configmap/etcd-pod pod/etcd-cp-1 pod/etcd-cp-2 pod/etcd-cp-3
      register: found
      changed_when: false

    - name: Every pod is ready, and has the ConfigMap's revision
      vars:
        objects: "{{ (found.stdout | from_json)['items'] }}"
        revision: reconcile.kube/revision
      ansible.builtin.assert:
        that:
          - objects[item].metadata.annotations[revision] == objects[0].metadata.annotations[revision]
          - objects[item].status.containerStatuses[0].ready
      loop: [1, 2, 3]
