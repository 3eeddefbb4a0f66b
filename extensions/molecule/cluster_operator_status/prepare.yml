---
- name: Prepare
  hosts: localhost
  gather_facts: false
  vars:
    crd: clusteroperators.config.openshift.io
    crds: "{{ lookup('ansible.builtin.env', 'RECONCILE_KUBE_CRDS') or playbook_dir ~ '/../../../tests/testbed/crds' }}"
  tasks:
    - name: Install the ClusterOperator API
      ansible.builtin.command:
        argv: [kubectl, apply, --filename, "{{ crds }}/{{ crd }}.yaml"]
      changed_when: true

    - name: Wait until it is served
      ansible.builtin.command: kubectl get --raw /apis/config.openshift.io/v1/clusteroperators
      register: listed
      until: listed is succeeded
      retries: 60
      delay: 1
      changed_when: false
