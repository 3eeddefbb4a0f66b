---
# The operator's own resources. It updates them to add and remove its finalizer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager
rules:
  - apiGroups: [reconcile.kube]
    resources: [catalogregistries, resourcesyncs, targetconfigs]
    verbs: [list, watch, get, update]
  - apiGroups: [reconcile.kube]
    resources: [catalogregistries/status, resourcesyncs/status, targetconfigs/status]
    verbs: [patch, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: manager}
subjects:
  - {kind: ServiceAccount, name: controller-manager, namespace: system}
