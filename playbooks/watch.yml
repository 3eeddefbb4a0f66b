---
- name: Keep the cluster converged
  hosts: "{{ lookup('reconcile.kube._play_host') }}"
  connection: local
  gather_facts: false
  tasks:
    - name: Refuse to pick roles by tag
      ansible.builtin.import_tasks: tasks/tags.yml

    - name: Check the variables
      reconcile.kube._site_step:
        step: plan
      register: _site

    - name: Converge, and watch for changes
      reconcile.kube._watch:
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
