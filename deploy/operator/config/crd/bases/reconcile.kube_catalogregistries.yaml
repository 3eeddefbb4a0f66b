---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: catalogregistries.reconcile.kube
spec:
  group: reconcile.kube
  # Whoever can create one acts with the operator's rights.
  scope: Cluster
  names: {kind: CatalogRegistry, plural: catalogregistries, singular: catalogregistry, categories: [reconcile]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Healthy, type: string, jsonPath: .status.healthy}
        - {name: Objects, type: integer, jsonPath: .status.objects}
        - {name: Skipped, type: integer, jsonPath: .status.summary.skipped}
        - {name: Failed, type: integer, jsonPath: .status.summary.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
      schema:
        openAPIV3Schema:
          description: Runs the registries of OLM catalogs. The spec holds the options of reconcile.kube.catalog_registry.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [definition]
              properties:
                namespace: {description: For the manifests that name none., type: string}
                definition:
                  description: CatalogSource manifests, and the ConfigMaps with their content if you wish.
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [kind, metadata]
                    properties:
                      apiVersion: {type: string, enum: [operators.coreos.com/v1alpha1, v1]}
                      kind: {type: string, enum: [CatalogSource, ConfigMap]}
                      metadata:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          namespace: {type: string}
                          labels: &texts {type: object, additionalProperties: {type: string}}
                          annotations: *texts
                      data: *texts
                      binaryData: *texts
                      immutable: {type: boolean}
                      spec:
                        type: object
                        required: [sourceType]
                        properties:
                          sourceType: {type: string, enum: [grpc, configmap, internal]}
                          address: {type: string}
                          configMap: {type: string}
                          description: {type: string}
                          displayName: {type: string}
                          icon:
                            type: object
                            required: [base64data, mediatype]
                            properties:
                              base64data: {type: string}
                              mediatype: {type: string}
                          image: {type: string}
                          priority: {type: integer}
                          publisher: {type: string}
                          secrets: &names {type: array, items: {type: string}}
                          updateStrategy:
                            type: object
                            properties:
                              registryPoll: {type: object, properties: {interval: {type: string}}}
                          grpcPodConfig:
                            type: object
                            properties:
                              extractContent:
                                type: object
                                required: [catalogDir]
                                properties:
                                  catalogDir: {type: string}
                                  cacheDir: {type: string}
                              memoryTarget: {x-kubernetes-int-or-string: true}
                              nodeSelector: *texts
                              priorityClassName: {type: string}
                              securityContextConfig: {type: string, enum: [legacy, restricted]}
                              tolerations:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    key: {type: string}
                                    operator: {type: string, enum: ["", Equal, Exists, Gt, Lt]}
                                    value: {type: string}
                                    effect: {type: string, enum: ["", NoSchedule, PreferNoSchedule, NoExecute]}
                                    tolerationSeconds: {type: integer}
                              affinity:
                                type: object
                                properties:
                                  nodeAffinity:
                                    type: object
                                    properties:
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        type: object
                                        required: [nodeSelectorTerms]
                                        properties:
                                          nodeSelectorTerms:
                                            type: array
                                            items: &node_term
                                              type: object
                                              properties:
                                                matchExpressions: &requirements
                                                  type: array
                                                  items:
                                                    type: object
                                                    required: [key, operator]
                                                    properties:
                                                      key: {type: string}
                                                      operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]}
                                                      values: *names
                                                matchFields: *requirements
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        type: array
                                        items:
                                          type: object
                                          required: [weight, preference]
                                          properties:
                                            weight: {type: integer}
                                            preference: *node_term
                                  podAffinity: &pod_affinity
                                    type: object
                                    properties:
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        type: array
                                        items: &pod_term
                                          type: object
                                          required: [topologyKey]
                                          properties:
                                            topologyKey: {type: string}
                                            labelSelector: &selector
                                              type: object
                                              properties:
                                                matchExpressions: *requirements
                                                matchLabels: *texts
                                            namespaceSelector: *selector
                                            namespaces: *names
                                            matchLabelKeys: *names
                                            mismatchLabelKeys: *names
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        type: array
                                        items:
                                          type: object
                                          required: [weight, podAffinityTerm]
                                          properties:
                                            weight: {type: integer}
                                            podAffinityTerm: *pod_term
                                  podAntiAffinity: *pod_affinity
                mode: {description: Who runs the registries., type: string, enum: [auto, standalone, beside_olm, olm]}
                on_conflict:
                  description: What to do with an object that is someone else's. By default it stays, and the run fails.
                  type: string
                  enum: [fail, skip, adopt]
                on_stranded:
                  description: What to do with an update that would strand a Subscription. By default the run fails.
                  type: string
                  enum: [fail, warn]
                keep_versions: {description: "How many versions of a catalog's content stay stored, 3 by default.", type: integer}
                configmap_server_image: {type: string}
                opm_image: {type: string}
                util_image: {type: string}
                startup_timeout: {description: "Seconds that a server may take to load, 600 by default.", type: integer}
                wait: {description: Whether a run waits until the wanted version serves. It does by default., type: boolean}
                wait_timeout: {description: "Seconds that a run waits, 300 by default.", type: integer}
                managementState:
                  description: While it is Unmanaged or Removed, nothing is written or deleted, even if the resource is deleted.
                  type: string
                  enum: [Managed, Unmanaged, Removed]
                  default: Managed
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                objects: {description: How many objects are as the spec says., type: integer}
                summary:
                  description: The counts of the last run that changed something, or whose outcome was new.
                  type: object
                  properties:
                    created: {type: integer}
                    updated: {type: integer}
                    deleted: {type: integer}
                    unchanged: {type: integer}
                    skipped: {type: integer}
                    failed: {type: integer}
                warnings: {type: array, items: {type: string}}
                healthy: {description: 'How many of the catalogs serve the wanted version, such as 2/3.', type: string}
                catalogs:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      namespace: {type: string}
                      healthy: {type: boolean}
                      address: {type: string}
                      image_id: {type: string}
                      mode: {type: string}
                      reason: {type: string}
