---
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reconcile-kube-system
namePrefix: reconcile-kube-
labels:
  - pairs: {app.kubernetes.io/name: reconcile-kube}
resources:
  - ../crd
  - ../rbac
  - ../manager
