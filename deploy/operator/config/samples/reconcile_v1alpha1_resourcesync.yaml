---
apiVersion: reconcile.kube/v1alpha1
kind: ResourceSync
metadata:
  name: sample
spec:
  rules:
    - kind: ConfigMap
      source: {namespace: sample-platform, name: trust}
      destination: {namespaces: ["sample-team-*"]}
      rename_keys: {ca-bundle.crt: ca.crt}
