---
# What a ResourceSync needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resourcesync
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  # For service_accounts.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, patch]
  # For restart_consumers.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resourcesync
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: resourcesync}
subjects:
  - {kind: ServiceAccount, name: controller-manager, namespace: system}
