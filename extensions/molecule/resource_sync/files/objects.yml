---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: sync-source}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: sync-team-a}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: sync-team-b}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: sync-team-legacy}}
  - apiVersion: v1
    kind: Secret
    metadata: {namespace: sync-source, name: regcred}
    stringData: {token: example}
