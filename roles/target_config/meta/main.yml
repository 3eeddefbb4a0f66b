---
galaxy_info:
  author: The reconcile.kube maintainers
  description: Render templates into ConfigMaps, behind an etcd quorum gate.
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies: []
