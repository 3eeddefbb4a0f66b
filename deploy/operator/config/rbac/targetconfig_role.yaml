---
# What a TargetConfig needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: targetconfig
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  # For the quorum gate, compute_env and ip_family.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [etcd-client]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [etcd-operator]
    verbs: [get]
  - apiGroups: [config.openshift.io]
    resources: [infrastructures, networks]
    resourceNames: [cluster]
    verbs: [get]
  - apiGroups: [config.openshift.io]
    resources: [clusterversions]
    resourceNames: [version]
    verbs: [get]
  - apiGroups: [operator.openshift.io]
    resources: [etcds]
    resourceNames: [cluster]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: targetconfig
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: targetconfig}
subjects:
  - {kind: ServiceAccount, name: controller-manager, namespace: system}
