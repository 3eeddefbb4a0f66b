---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reconcile-kube-watch-resource-sync}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # Leave out a kind that no rule copies.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  # For restart_consumers.
  # - apiGroups: [apps]
  #   resources: [daemonsets, deployments, statefulsets]
  #   verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reconcile-kube-watch-resource-sync}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconcile-kube-watch-resource-sync}
subjects:
  - {kind: ServiceAccount, name: watch, namespace: reconcile-kube-watch}
