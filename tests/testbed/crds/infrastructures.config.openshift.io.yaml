# Just enough of OpenShift's Infrastructure API for the tests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: infrastructures.config.openshift.io
spec:
  group: config.openshift.io
  scope: Cluster
  names: {plural: infrastructures, singular: infrastructure, kind: Infrastructure}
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
            spec: {type: object}
            status:
              type: object
              properties:
                controlPlaneTopology: {type: string, default: HighlyAvailable}
                platformStatus: {type: object, x-kubernetes-preserve-unknown-fields: true}
