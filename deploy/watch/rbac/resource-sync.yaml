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
  # For service_accounts.
  # - apiGroups: [""]
  #   resources: [serviceaccounts]
  #   verbs: [get, list, watch, patch]
  # For restart_consumers.
  # - apiGroups: [apps, apps.openshift.io, argoproj.io]
  #   resources: [daemonsets, deploymentconfigs, deployments, rollouts, statefulsets]
  #   verbs: [get, list, watch, patch]
  # For rollout, to say why a wave failed. It also needs the rule for secrets.
  # - apiGroups: [""]
  #   resources: [events, pods]
  #   verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reconcile-kube-watch-resource-sync}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconcile-kube-watch-resource-sync}
subjects:
  - {kind: ServiceAccount, name: watch, namespace: reconcile-kube-watch}
