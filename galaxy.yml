---
namespace: reconcile
name: kube
version: 0.2.0
readme: README.md
description: Sync Secrets and ConfigMaps, run OLM catalogs, render gated config and report status, with no agent in the cluster
authors:
  - The reconcile.kube maintainers
license:
  - GPL-3.0-or-later
tags:
  - cloud
  - infrastructure
  - kubernetes
  - openshift
dependencies: {}
build_ignore:
  - .*
  - "*.tar.gz"
  - Makefile
  - pyproject.toml
  - extensions
  - tests
