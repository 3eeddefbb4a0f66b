---
apiVersion: v1
kind: Namespace
metadata:
  name: sample-platform
---
apiVersion: v1
kind: Namespace
metadata:
  name: sample-team-a
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trust
  namespace: sample-platform
data:
  ca-bundle.crt: Your certificates go here.
