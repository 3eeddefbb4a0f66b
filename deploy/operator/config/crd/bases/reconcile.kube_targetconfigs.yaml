---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: targetconfigs.reconcile.kube
spec:
  group: reconcile.kube
  # Whoever can create one acts with the operator's rights.
  scope: Cluster
  names: {kind: TargetConfig, plural: targetconfigs, singular: targetconfig, categories: [reconcile]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Objects, type: integer, jsonPath: .status.objects}
        - {name: Skipped, type: integer, jsonPath: .status.summary.skipped}
        - {name: Failed, type: integer, jsonPath: .status.summary.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
      schema:
        openAPIV3Schema:
          description: Renders templates into ConfigMaps. The spec holds the options of reconcile.kube.target_config.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [namespace, configmaps]
              properties:
                namespace:
                  type: string
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: cannot be changed; create another TargetConfig}
                configmaps:
                  description: What to render. Entries with one name fill several keys of one ConfigMap.
                  type: array
                  items:
                    type: object
                    required: [name, template]
                    properties:
                      name: {type: string}
                      key: {description: "The key that holds the rendering, pod.yaml by default.", type: string}
                      template: {description: "Text with ${NAME} placeholders.", type: string}
                      gated:
                        description: >-
                          Whether a change needs an open quorum gate. If left out, it does wherever the gate is on.
                          The operator deletes only ConfigMaps that say false.
                        type: boolean
                      restart_group: {description: Gated ConfigMaps of one group change together., type: string}
                image: {description: "The value of ${IMAGE}.", type: string}
                operator_image: {description: "The value of ${OPERATOR_IMAGE}.", type: string}
                env:
                  description: The variables that ${COMPUTED_ENV_VARS} lists.
                  type: object
                  additionalProperties: {type: string}
                compute_env: {description: Start from the environment that the cluster implies for etcd., type: boolean}
                profile: {description: The variable names of the computed environment., type: string, enum: [etcd-3.5, etcd-3.6]}
                variables:
                  description: More placeholders and their values.
                  type: object
                  additionalProperties: {type: string}
                version: {description: The value of the key version., type: string}
                log_level: {description: "Decides ${VERBOSITY}.", type: string}
                force_redeployment_reason: {description: The value of the key forceRedeploymentReason., type: string}
                ip_family: {type: string, enum: [auto, ipv4, ipv6]}
                revisions:
                  description: How many numbered copies of each gated ConfigMap to keep.
                  type: integer
                  minimum: 0
                  maximum: 1000
                quorum_gate: {type: string, enum: [auto, always, never]}
                etcd:
                  description: How to reach the members. The certificates come from the namespace openshift-etcd-operator.
                  type: object
                  properties:
                    endpoints: {type: array, items: {type: string}}
                    pods:
                      type: object
                      properties:
                        namespace: {type: string}
                        label_selector: {type: string}
                    http_port: {type: integer}
                    timeout: {description: Seconds., type: number}
                    settle: {description: "Seconds between changes of two restart groups, 60 by default.", type: number}
                on_conflict:
                  description: What to do with a ConfigMap that is someone else's. By default it stays, and the run fails.
                  type: string
                  enum: [fail, skip, adopt]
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
                ungated:
                  description: The ConfigMaps that are deleted when they leave the spec.
                  type: array
                  items: {type: string}
