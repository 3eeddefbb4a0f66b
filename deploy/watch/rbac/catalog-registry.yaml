---
# Change the namespace, here and in the binding, to that of your catalogs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reconcile-kube-watch-catalog-registry, namespace: olm}
rules:
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts, services]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [operators.coreos.com]
    resources: [catalogsources]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [operators.coreos.com]
    resources: [catalogsources/status]
    verbs: [patch]
  # A poll starts a pod, and OLM's pod is taken out of the Service before it is deleted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # To refuse a new image that has no package.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # For health and diagnoses.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reconcile-kube-watch-catalog-registry, namespace: olm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reconcile-kube-watch-catalog-registry}
subjects:
  - {kind: ServiceAccount, name: watch, namespace: reconcile-kube-watch}
---
# To read the namespace's security level, to see whether OLM runs, and to strand no Subscription.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reconcile-kube-watch-catalog-registry}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusterversions]
    verbs: [list, watch]
  - apiGroups: [operators.coreos.com]
    resources: [subscriptions]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reconcile-kube-watch-catalog-registry}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconcile-kube-watch-catalog-registry}
subjects:
  - {kind: ServiceAccount, name: watch, namespace: reconcile-kube-watch}
