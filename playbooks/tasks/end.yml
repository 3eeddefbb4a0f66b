---
- name: Summary
  ansible.builtin.debug:
    msg: "{{ _site_end.table }}"

- name: Verdict
  ansible.builtin.fail:
    msg: "{{ _site_end.failure }}"
  when: _site_end.failure | length > 0
