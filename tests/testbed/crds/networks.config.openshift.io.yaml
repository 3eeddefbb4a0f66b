# Just enough of OpenShift's Network API for the tests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: networks.config.openshift.io
spec:
  group: config.openshift.io
  scope: Cluster
  names: {plural: networks, singular: network, kind: Network}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                serviceNetwork: {type: array, items: {type: string}}
            status:
              type: object
              properties:
                serviceNetwork: {type: array, items: {type: string}}
