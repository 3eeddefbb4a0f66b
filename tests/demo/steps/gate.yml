---
- name: Roll out a new etcd image
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Render the etcd pod behind the gate, and the restore pod in front of it
      reconcile.kube.target_config:
        namespace: gate-demo
        configmaps:
          - {name: etcd-pod, src: ../../../examples/templates/etcd-pod.yaml}
          - {name: restore-etcd-pod, src: ../../../examples/templates/restore-etcd-pod.yaml, gated: false}
        image: registry.example/etcd:{{ tag }}
        env: {ETCD_DATA_DIR: /var/lib/etcd}
        etcd: "{{ etcd }}"
      register: rendered

    - name: Show the gate's decision
      ansible.builtin.debug:
        var: rendered.quorum.message
