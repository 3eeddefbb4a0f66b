---
# The default deployment, and one ClusterOperator that reports on all resources.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
  - role.yaml
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: CLUSTER_OPERATOR_NAME, value: reconcile-kube}}
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: RELEASE_VERSION, value: 0.2.0}}
