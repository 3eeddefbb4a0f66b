---
# A catalog of one operator, served from a ConfigMap.
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata:
  name: widgets
spec:
  sourceType: configmap
  configMap: widgets
  displayName: Widget operators
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: widgets
data:
  packages: |
    - packageName: widget
      defaultChannel: stable
      channels:
        - {name: stable, currentCSV: widget.v1.0.0}
  clusterServiceVersions: |
    - apiVersion: operators.coreos.com/v1alpha1
      kind: ClusterServiceVersion
      metadata: {name: widget.v1.0.0}
      spec:
        displayName: Widget
        version: 1.0.0
        customresourcedefinitions:
          owned:
            - {name: widgets.example.com, version: v1, kind: Widget}
        install:
          strategy: deployment
          spec: {deployments: []}
  customResourceDefinitions: |
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: widgets.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {kind: Widget, plural: widgets}
        versions:
          - {name: v1, served: true, storage: true}
