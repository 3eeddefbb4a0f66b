"""Worlds for cluster_operator_status."""

from .scenario import OPERATOR, OPERATORS, Scenario, operator_resource

MODULE = "cluster_operator_status"
WATCHED = ("/apis/config.openshift.io/v1/clusteroperators", OPERATORS)


def first_report(lab, remember):
    neighbour = {
        "apiVersion": "config.openshift.io/v1",
        "kind": "ClusterOperator",
        "metadata": {"name": "other"},
        "spec": {},
    }
    lab.add_foreign(neighbour, operator_resource())
    return {
        "name": "soak",
        "version": "1",
        "operator": OPERATOR,
        "related_objects": [{"resource": "namespaces", "name": "x"}],
    }


def turning_degraded(lab, remember):
    arguments = first_report(lab, remember)
    lab.prepare(MODULE, arguments)
    remember()
    fault = {
        "type": "SyncDegraded",
        "status": "True",
        "reason": "Error",
        "lastTransitionTime": "2024-06-01T12:00:00Z",
    }
    lab.site().api.patch(f"{OPERATORS}/{OPERATOR['name']}/status", {"status": {"conditions": [fault]}})
    return {**arguments, "version": "2", "conditions": [{"type": "CatalogProgressing", "status": "True"}]}


FIRST = Scenario("status-first", MODULE, first_report, WATCHED, {"created": 1})
DEGRADED = Scenario("status-degraded", MODULE, turning_degraded, WATCHED, {"updated": 1})
