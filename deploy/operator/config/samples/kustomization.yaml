---
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - reconcile_v1alpha1_catalogregistry.yaml
  - reconcile_v1alpha1_resourcesync.yaml
  - reconcile_v1alpha1_targetconfig.yaml
