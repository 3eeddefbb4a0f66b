---
galaxy_info:
  author: The reconcile.kube maintainers
  description: Keep copies of Secrets and ConfigMaps across namespaces and clusters.
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies: []
