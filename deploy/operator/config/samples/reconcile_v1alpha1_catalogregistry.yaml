---
apiVersion: reconcile.kube/v1alpha1
kind: CatalogRegistry
metadata:
  name: sample
spec:
  namespace: sample-platform
  definition:
    - apiVersion: operators.coreos.com/v1alpha1
      kind: CatalogSource
      metadata: {name: widgets}
      spec: {sourceType: configmap, configMap: widgets}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: widgets}
      data:
        customResourceDefinitions: ""
        clusterServiceVersions: |
          - apiVersion: operators.coreos.com/v1alpha1
            kind: ClusterServiceVersion
            metadata: {name: widget.v1.0.0}
            spec:
              version: 1.0.0
              install: {strategy: deployment, spec: {deployments: []}}
        packages: |
          - packageName: widget
            channels: [{name: stable, currentCSV: widget.v1.0.0}]
