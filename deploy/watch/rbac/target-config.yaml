---
# Change the namespace, here and in the binding, to target_config_namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reconcile-kube-watch-target-config, namespace: etcd}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  # For the quorum gate.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [etcd-client]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reconcile-kube-watch-target-config, namespace: etcd}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reconcile-kube-watch-target-config}
subjects:
  - {kind: ServiceAccount, name: watch, namespace: reconcile-kube-watch}
---
# To find etcd, and for OpenShift's exceptions and environment.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reconcile-kube-watch-target-config}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [etcd-operator]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [infrastructures, networks]
    resourceNames: [cluster]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusterversions]
    resourceNames: [version]
    verbs: [get, list, watch]
  - apiGroups: [operator.openshift.io]
    resources: [etcds]
    resourceNames: [cluster]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reconcile-kube-watch-target-config}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconcile-kube-watch-target-config}
subjects:
  - {kind: ServiceAccount, name: watch, namespace: reconcile-kube-watch}
