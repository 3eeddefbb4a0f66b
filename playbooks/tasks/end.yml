---
- name: Summary
  ansible.builtin.debug:
    msg: "{{ _site_end.table }}"
  run_once: true
  # Only the last batch has a table.
  when: _site_end.table | length > 0

# A skipped task would cost a fork for each host.
- name: End if nothing is wrong
  ansible.builtin.meta: end_batch
  when: _site_end.failures | length == 0

- name: Verdict
  ansible.builtin.fail:
    msg: "{{ _site_end.failures[inventory_hostname] }}"
  when: inventory_hostname in _site_end.failures
  # Ansible would start the next batch unless every host had failed.
  any_errors_fatal: true
