---
# Change `platform` to cluster_operator_status_name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reconcile-kube-watch-cluster-operator-status}
rules:
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    verbs: [create]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    resourceNames: [platform]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators/status]
    resourceNames: [platform]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reconcile-kube-watch-cluster-operator-status}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconcile-kube-watch-cluster-operator-status}
subjects:
  - {kind: ServiceAccount, name: watch, namespace: reconcile-kube-watch}
