---
# Shared by every scenario. tests/scenarios starts the cluster and sets KUBECONFIG.
prerun: false
ansible:
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/.build/collections
  cfg:
    defaults:
      gathering: explicit
dependency:
  name: galaxy
  enabled: false
scenario:
  test_sequence:
    - prepare
    - converge
    - idempotence
    - verify
