---
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

images:
  - {name: reconcile-kube-watch, newName: registry.example/reconcile-kube-watch, newTag: 0.2.0}

# The ConfigMap's name ends in a hash of these files, so a change to one rolls the pods.
configMapGenerator:
  - name: watch-files
    namespace: reconcile-kube-watch
    files:
      - cluster.yml

resources:
  - deployment.yaml
  - rbac/lease.yaml
  # The rights of each role that cluster.yml declares.
  - rbac/resource-sync.yaml
  # - rbac/catalog-registry.yaml
  # - rbac/target-config.yaml
  # - rbac/cluster-operator-status.yaml
