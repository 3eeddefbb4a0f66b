---
- name: Check every node before any is touched
  hosts: "{{ lookup('reconcile.kube._play_keyword', 'rollout') }}"
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Check the node
      ansible.builtin.import_role:
        name: reconcile.kube.static_pod_rollout
        tasks_from: check

    # First a member that is down, then a node that an earlier run left unfinished, then the inventory's order.
    - name: Put the nodes in order  # noqa: run-once[task]
      vars:
        ranks: "{{ ansible_play_hosts | map('extract', hostvars, ['static_pod_rollout_checked', 'order']) }}"
      ansible.builtin.set_fact:
        _rollout_hosts: "{{ ansible_play_hosts | zip(ranks) | sort(attribute='1') | map('first') }}"
      run_once: true
      delegate_to: localhost
      delegate_facts: true

- name: Roll out, one node at a time
  hosts: "{{ hostvars.localhost._rollout_hosts | default([]) }}"
  gather_facts: false
  become: true
  serial: 1
  any_errors_fatal: true
  roles:
    - reconcile.kube.static_pod_rollout
