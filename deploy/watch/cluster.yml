---
# Replace this with the file that you give to reconcile.kube.site.
resource_sync_rules:
  - kind: Secret
    source: {namespace: platform, name: regcred}
    destination: {namespaces: [team-*]}
