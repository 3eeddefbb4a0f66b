---
galaxy_info:
  author: The reconcile.kube maintainers
  description: Roll a revision of etcd's static pod out to one node, and back if it fails.
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies: []
