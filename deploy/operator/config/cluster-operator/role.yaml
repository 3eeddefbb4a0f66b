---
# The name here must be CLUSTER_OPERATOR_NAME.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reconcile-kube-cluster-operator
rules:
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    verbs: [create]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators, clusteroperators/status]
    resourceNames: [reconcile-kube]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reconcile-kube-cluster-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconcile-kube-cluster-operator}
subjects:
  - {kind: ServiceAccount, name: reconcile-kube-controller-manager, namespace: reconcile-kube-system}
