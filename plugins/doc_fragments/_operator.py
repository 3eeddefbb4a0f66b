from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  operator:
    description:
      - An operator resource, of any kind whose status has conditions, such as OpenShift's C(Etcd).
      - M(reconcile.kube.resource_sync) and M(reconcile.kube.target_config) write nothing while its
        C(spec.managementState) is C(Unmanaged) or C(Removed). Otherwise they set their condition in its
        status.
      - M(reconcile.kube.cluster_operator_status) adds its conditions to the ones that it reports.
      - A run that changes something records one Event on it.
    type: dict
    suboptions:
      api_version:
        description: Its group and version, such as V(operator.openshift.io/v1).
        type: str
        required: true
        aliases: [apiVersion]
      kind:
        description: Its kind.
        type: str
        required: true
      name:
        description: Its name.
        type: str
        required: true
      namespace:
        description: Its namespace, for a namespaced kind.
        type: str
"""
