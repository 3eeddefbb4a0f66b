---
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/reconcile.kube_catalogregistries.yaml
  - bases/reconcile.kube_resourcesyncs.yaml
  - bases/reconcile.kube_targetconfigs.yaml
