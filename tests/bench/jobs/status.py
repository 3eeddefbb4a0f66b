"""Folding conditions into a new ClusterOperator."""

from functools import partial

from bench.job import Contest, Playbook, count_of
from bench.status_rivals import CLUSTER_OPERATOR, HEALTHY, rivals
from testbed import definitions

NAME, VERSION = "platform", "1.4.0"


def conditions_of(part):
    """Every thirteenth part is degraded."""
    fault = (
        {"Degraded": {"status": "True", "reason": "Stuck", "message": "It does not answer."}}
        if part % 13 == 0
        else {}
    )
    return [
        {"type": f"Part{part:03}{name}", "status": status, **fault.get(name, {})}
        for name, status in HEALTHY.items()
    ]


def report(bench, parts):
    api, parts = bench.api, range(bench.scaled(parts))
    definitions.install(api, "clusteroperators.config.openshift.io")
    inputs = {
        "conditions": [condition for part in parts for condition in conditions_of(part)],
        "related_objects": [
            {"group": "", "resource": "namespaces", "name": f"part-{part:03}"} for part in parts
        ],
    }

    def state():
        statuses = [item.get("status", {}) for item in api.list(CLUSTER_OPERATOR)]
        return [
            {
                **status,
                "conditions": {
                    one["type"]: (one["status"], one["reason"], one["message"])
                    for one in status["conditions"]
                },
            }
            for status in statuses
        ]

    return Contest(
        f"{len(inputs['conditions']):,} conditions and {count_of(len(parts), 'related object')}",
        [{"reconcile.kube.cluster_operator_status": {"name": NAME, "version": VERSION, **inputs}}],
        {name: Playbook(tasks, inputs) for name, tasks in rivals(bench, NAME, VERSION).items()},
        partial(api.delete, CLUSTER_OPERATOR),
        state,
    )


MATRIX = {
    "cluster_operator_status-small": partial(report, parts=1),
    "cluster_operator_status-large": partial(report, parts=83),
}
