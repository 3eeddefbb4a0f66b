---
galaxy_info:
  author: The reconcile.kube maintainers
  description: Run the registries of OLM catalogs, and update them with no gap in service.
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies: []
