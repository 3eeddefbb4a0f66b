---
# Reboots control-plane nodes one at a time, and only while etcd can spare a member.
#
#   ansible-playbook -i inventory examples/reboot-control-plane.yml -e @etcd.yml
#
# etcd.yml sets `etcd`, which says how this machine reaches the members. For a kubeadm cluster:
#
#   etcd:
#     pods: {namespace: kube-system}
#     ca_cert: pki/etcd/ca.crt
#     client_cert: pki/etcd/healthcheck-client.crt
#     client_key: pki/etcd/healthcheck-client.key
- name: Reboot the control plane without losing quorum
  hosts: control_plane
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Wait until etcd can spare a member
      reconcile.kube.etcd_quorum_info:
        etcd: "{{ etcd | default({'pods': {}}) }}"
      delegate_to: localhost
      become: false
      register: quorum
      until: quorum.safe | default(false)
      retries: "{{ quorum_retries | default(60) }}"
      delay: "{{ quorum_delay | default(10) }}"

    - name: Reboot the node
      ansible.builtin.reboot:
      become: true
