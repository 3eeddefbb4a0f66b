# Just enough of OLM's CatalogSource API for the tests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: catalogsources.operators.coreos.com
spec:
  group: operators.coreos.com
  scope: Namespaced
  names: {plural: catalogsources, singular: catalogsource, kind: CatalogSource, shortNames: [catsrc]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: .spec.sourceType}
        - {name: State, type: string, jsonPath: .status.connectionState.lastObservedState}
        - {name: Reason, type: string, jsonPath: .status.reason}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [sourceType]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                sourceType: {type: string}
                priority: {type: integer}
                grpcPodConfig:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    securityContextConfig: {type: string, enum: [legacy, restricted]}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                latestImageRegistryPoll: {type: string, format: date-time}
                configMapReference: {type: object, required: [name, namespace], x-kubernetes-preserve-unknown-fields: true}
                connectionState: {type: object, required: [lastObservedState], x-kubernetes-preserve-unknown-fields: true}
