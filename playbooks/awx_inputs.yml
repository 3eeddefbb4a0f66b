---
- name: Read the job's inputs
  hosts: "{{ lookup('reconcile.kube._play_keyword', 'hosts', 'awx') }}"
  connection: local
  gather_facts: false
  tasks:
    - name: Check the file and the answers
      reconcile.kube._awx_inputs:
        file: "{{ kube_job_file | default('cluster.yml') }}"
        may_set: "{{ kube_job_may_set | default(omit) }}"
      run_once: true
      register: _awx_inputs

    - name: Load them
      ansible.builtin.include_vars:
        file: "{{ item }}"
      loop: "{{ _awx_inputs.files }}"
      run_once: true
      # AWX would store every variable, and the file may hold the credentials of other clusters.
      no_log: true
