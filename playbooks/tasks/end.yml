---
- name: Summary
  ansible.builtin.debug:
    msg: "{{ _site_end.table }}"

# A skipped task would cost a fork.
- name: End if nothing is wrong
  ansible.builtin.meta: end_play
  when: _site_end.failure == ""

- name: Verdict
  ansible.builtin.fail:
    msg: "{{ _site_end.failure }}"
