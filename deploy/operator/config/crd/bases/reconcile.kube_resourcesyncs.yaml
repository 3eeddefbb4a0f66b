---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcesyncs.reconcile.kube
spec:
  group: reconcile.kube
  # Whoever can create one acts with the operator's rights.
  scope: Cluster
  names: {kind: ResourceSync, plural: resourcesyncs, singular: resourcesync, categories: [reconcile]}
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
          description: Keeps copies of Secrets and ConfigMaps. The spec holds the options of reconcile.kube.resource_sync.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                # The sync set, operator.NAME, is the value of a label.
                name: {type: string, maxLength: 54}
            spec:
              type: object
              required: [rules]
              properties:
                rules:
                  description: What to copy, and where to.
                  type: array
                  items:
                    type: object
                    required: [kind, destination]
                    properties:
                      kind: &kind {type: string, enum: [Secret, ConfigMap]}
                      state: {type: string, enum: [present, absent]}
                      source:
                        type: object
                        properties:
                          namespace: {type: string}
                          name: {type: string}
                          cluster: &cluster {description: A name from clusters., type: string}
                          data: &data
                            description: Keys with their text. Whoever can read this resource sees them.
                            type: object
                            additionalProperties: {type: string}
                      sources:
                        description: Several sources, in place of source.
                        type: array
                        items:
                          type: object
                          properties:
                            kind: *kind
                            namespace: {type: string}
                            name: {type: string}
                            cluster: *cluster
                            data: *data
                            include_keys: {type: array, items: {type: string}}
                            rename_keys: &texts {type: object, additionalProperties: {type: string}}
                      bundle:
                        description: Joins the PEM certificates of all sources under one key.
                        type: object
                        required: [key]
                        properties:
                          key: {type: string}
                          drop_expired: {type: boolean}
                      destination:
                        type: object
                        properties:
                          namespaces: &globs {description: Names or shell globs., type: array, items: {type: string}}
                          exclude: *globs
                          namespace_selector: {description: A label selector such as tier=web., type: string}
                          name: {type: string}
                          kind: *kind
                          type: {description: The Secret's type., type: string}
                          clusters: {description: Names from clusters., type: array, items: {type: string}}
                      include_keys: {type: array, items: {type: string}}
                      rename_keys: *texts
                      labels: *texts
                      annotations: *texts
                      copy_labels: *globs
                      copy_annotations: *globs
                      on_missing_source: &on_missing_source
                        description: What becomes of the copies of a source that is gone. By default they stay, and the run fails.
                        type: string
                        enum: [fail, keep, delete]
                      on_conflict: &on_conflict
                        description: What to do with an object that is someone else's. By default it stays, and the run fails.
                        type: string
                        enum: [fail, skip, adopt, adopt_if_equal]
                      allow_empty: {description: Let an emptied source empty its copies., type: boolean}
                      service_accounts: *globs
                      restart_consumers: {description: Roll the workloads that use a changed copy., type: boolean}
                rollout:
                  description: Change the copies of rules with restart_consumers in waves, and wait for each.
                  type: object
                  properties:
                    waves:
                      description: How many namespaces with consumers change in each wave, as counts or percentages.
                      type: array
                      items: {x-kubernetes-int-or-string: true}
                    timeout: {description: "Seconds for a wave to become ready, 300 by default.", type: integer}
                    on_failure: {type: string, enum: [stop, rollback]}
                prune: {description: Delete the copies that no rule wants., type: boolean, default: true}
                prune_limit: {description: "The most copies that one run may prune in a cluster, 25 by default.", type: integer}
                allowed_namespaces: *globs
                on_missing_source: *on_missing_source
                on_conflict: *on_conflict
                clusters:
                  description: Other clusters, for source.cluster and destination.clusters.
                  type: array
                  items:
                    type: object
                    required: [name, kubeconfig_secret]
                    properties:
                      name: {type: string}
                      context: {description: By default the kubeconfig's current one., type: string}
                      kubeconfig_secret:
                        description: A Secret with a kubeconfig that runs no program and names no file.
                        type: object
                        required: [namespace, name]
                        properties:
                          namespace: {type: string}
                          name: {type: string}
                          key: {type: string, default: kubeconfig}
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
