# Just enough of OpenShift's Etcd API for the tests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcds.operator.openshift.io
spec:
  group: operator.openshift.io
  scope: Cluster
  names: {plural: etcds, singular: etcd, kind: Etcd}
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
              properties:
                managementState: {type: string}
                logLevel: {type: string, default: Normal, enum: ["", Normal, Debug, Trace, TraceAll]}
                forceRedeploymentReason: {type: string}
                controlPlaneHardwareSpeed: {type: string, enum: ["", Standard, Slower]}
                backendQuotaGiB: {type: integer, default: 8}
                observedConfig: {type: object, nullable: true, x-kubernetes-preserve-unknown-fields: true}
                unsupportedConfigOverrides: {type: object, nullable: true, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                latestAvailableRevision: {type: integer}
                observedGeneration: {type: integer}
                nodeStatuses:
                  type: array
                  items:
                    type: object
                    required: [nodeName]
                    properties:
                      nodeName: {type: string}
                      currentRevision: {type: integer}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
