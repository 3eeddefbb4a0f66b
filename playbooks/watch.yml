---
- name: Keep the cluster converged
  hosts: "{{ lookup('reconcile.kube._play_keyword', 'hosts') }}"
  connection: local
  gather_facts: false
  tasks:
    - name: Begin
      ansible.builtin.import_tasks: tasks/begin.yml

    # One task for all hosts. With one for each, the hosts beyond `forks` would never start.
    - name: Converge, and watch for changes
      reconcile.kube._watch:
      run_once: true
      register: _site_end

    - name: End
      ansible.builtin.import_tasks: tasks/end.yml
