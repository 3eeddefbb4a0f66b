---
- name: Run one role, and go on if it fails
  block:
    - name: Run {{ _site_role }}
      ansible.builtin.include_role:
        name: reconcile.kube.{{ _site_role }}
  rescue:
    - name: Note the failure of {{ _site_role }}
      reconcile.kube._site_step:
        step: note_failure
      register: _site
