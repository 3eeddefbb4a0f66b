---
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service_account.yaml
  - role.yaml
  - leader_election_role.yaml
  # Leave out the rights of a kind that you do not use.
  - catalogregistry_role.yaml
  - resourcesync_role.yaml
  - targetconfig_role.yaml
