---
- name: Converge
  hosts: localhost
  gather_facts: false
  roles:
    - role: reconcile.kube.cluster_operator_status
      vars:
        cluster_operator_status_name: molecule
        cluster_operator_status_version: "1.10"
        cluster_operator_status_conditions:
          - {type: BackupDegraded, status: "True", reason: Late, message: The last backup is two days old.}
