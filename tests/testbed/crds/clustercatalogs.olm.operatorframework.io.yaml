# Just enough of OLM v1's ClusterCatalog API for the tests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustercatalogs.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  scope: Cluster
  names: {plural: clustercatalogs, singular: clustercatalog, kind: ClusterCatalog}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [source]
              properties:
                availabilityMode: {type: string, default: Available}
                priority: {type: integer, default: 0}
                source: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
