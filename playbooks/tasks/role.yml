---
- name: Run one role, and go on if it fails
  when: _site_role in _site.runnable
  block:
    # The variables were checked for all roles at once, and the module checks their values. Each task saved is a fork saved.
    - name: Run the role
      ansible.builtin.import_role:
        name: reconcile.kube.{{ _site_role }}
        rolespec_validate: false
  rescue:
    - name: Note the failure
      reconcile.kube._site_step:
        step: note_failure
      register: _site
