---
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: widget.v1.2.0
spec:
  displayName: Widget
  version: 1.2.0
  replaces: widget.v1.1.0
  installModes:
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: widgets.example.com, version: v1, kind: Widget}
  install:
    strategy: deployment
    spec: {deployments: []}
