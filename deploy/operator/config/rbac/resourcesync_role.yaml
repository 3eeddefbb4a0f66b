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
    verbs: [get, list, watch, patch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps.openshift.io]
    resources: [deploymentconfigs]
    verbs: [get, list, watch, patch]
  # For rollout, to say why a wave failed.
  - apiGroups: [""]
    resources: [events, pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resourcesync
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: resourcesync}
subjects:
  - {kind: ServiceAccount, name: controller-manager, namespace: system}
