---
argument_specs:
  main:
    short_description: Report health in an OpenShift ClusterOperator
    description:
      - Runs M(reconcile.kube.cluster_operator_status), whose documentation has the details, and leaves its result in
        C(cluster_operator_status_result).
      - The connection comes from C(reconcile_kube_connection).
    options:
      cluster_operator_status_name:
        description: The ClusterOperator's name.
        type: str
        required: true
      cluster_operator_status_state:
        description: V(present) (the default) or V(absent).
        type: str
      cluster_operator_status_version:
        description: The version to publish while C(Available) is true.
        type: str
      cluster_operator_status_conditions:
        description: The conditions to report.
        type: list
      cluster_operator_status_ignore_conditions:
        description: Types or globs of conditions to leave out.
        type: list
      cluster_operator_status_related_objects:
        description: The objects that belong to this operator.
        type: list
      cluster_operator_status_degraded_inertia:
        description: How long a fault must last before C(Degraded) reports it, such as V(2m). By default it is reported at once.
        type: raw
      cluster_operator_status_observed_at:
        description: When the work behind the conditions began. The status of a run that began later is not replaced.
        type: raw
      cluster_operator_status_if_api_missing:
        description: V(skip) (the default) or V(fail).
        type: str
      cluster_operator_status_on_conflict:
        description: V(fail) (the default), V(skip) or V(adopt).
        type: str
      cluster_operator_status_operator:
        description: The operator resource whose conditions are reported too.
        type: dict
