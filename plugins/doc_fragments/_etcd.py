from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  etcd:
    description:
      - How to reach the etcd members. What is left out is looked for where OpenShift keeps it.
    type: dict
    suboptions:
      endpoints:
        description:
          - Client URLs. Members that are not listed are asked at the URLs they advertise.
          - By default, the addresses in the ConfigMap C(etcd-endpoints) of the task's namespace.
          - Without that, the control-plane nodes, if the namespace is C(openshift-etcd) or you give the CA
            outside OpenShift.
        type: list
        elements: str
      pods:
        description:
          - Reach the members by port-forward to their pods. Needs the Python package C(websocket-client).
        type: dict
        suboptions:
          namespace:
            description:
              - Where the pods run. On a kubeadm cluster, give C(kube-system).
              - If left out, the task's namespace.
            type: str
          label_selector:
            description: Selects the pods. If left out, C(component=etcd) in C(kube-system) and C(app=etcd)
              elsewhere.
            type: str
      ca_cert:
        description: A PEM file with etcd's CA. By default, the ConfigMap
          C(openshift-etcd-operator/etcd-ca-bundle).
        type: path
      client_cert:
        description: A PEM file with a client certificate. By default, the Secret
          C(openshift-etcd-operator/etcd-client).
        type: path
      client_key:
        description: A PEM file with the key of the client certificate, unless that file holds it too.
        type: path
      http_port:
        description: Replaces the port of every member, for an etcd that runs with
          C(--listen-client-http-urls).
        type: int
      timeout:
        description: The seconds that all members together have to answer.
        type: float
        default: 5.0
      settle:
        description:
          - The seconds between gated changes of two different restart groups, within a run and across runs.
          - Only M(reconcile.kube.target_config) waits.
        type: float
        default: 60.0
"""

    PROFILE = r"""
options:
  profile:
    description:
      - The release of etcd whose variable names the computed environment uses.
      - V(etcd-3.5) is for OpenShift up to 4.20, and follows the release that ClusterVersion states.
        V(etcd-3.6) is for 4.21 and later.
    type: str
    choices: [etcd-3.5, etcd-3.6]
    default: etcd-3.5
"""
