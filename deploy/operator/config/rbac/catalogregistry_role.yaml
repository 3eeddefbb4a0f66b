---
# What a CatalogRegistry needs. Without escalate and bind, the Roles that it makes can grant nothing that it lacks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: catalogregistry
rules:
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts, services]
    verbs: &manage [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: *manage
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: *manage
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
    verbs: *manage
  - apiGroups: [operators.coreos.com]
    resources: [catalogsources]
    verbs: *manage
  - apiGroups: [operators.coreos.com]
    resources: [catalogsources/status]
    verbs: [patch]
  # To refuse an update that would strand one.
  - apiGroups: [operators.coreos.com]
    resources: [subscriptions]
    verbs: [list]
  # A poll starts a pod, and OLM's pod is taken out of the Service before it is deleted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, create, patch, delete]
  # To refuse a new image that has no package.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # For the choice of mode, and for diagnoses.
  - apiGroups: [""]
    resources: [namespaces, pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [config.openshift.io]
    resources: [clusterversions]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: catalogregistry
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: catalogregistry}
subjects:
  - {kind: ServiceAccount, name: controller-manager, namespace: system}
