---
galaxy_info:
  author: The reconcile.kube maintainers
  description: Report health in an OpenShift ClusterOperator.
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies: []
