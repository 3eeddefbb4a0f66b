"""cluster_operator_status meets the ClusterOperator that a release has reported."""

from datetime import UTC, datetime, timedelta

import pytest

from integration.upgrade.helpers import assert_nothing_to_do, marks_in

pytestmark = pytest.mark.one_way
MODULE = "cluster_operator_status"


def degraded(obj):
    return next(
        (each["status"], each["reason"]) for each in obj["status"]["conditions"] if each["type"] == "Degraded"
    )


def test_the_report_stays_and_the_clock_of_its_inertia_keeps_running(
    cluster, api, namespace, release, module
):
    name = namespace.prefix
    path = f"/apis/config.openshift.io/v1/clusteroperators/{name}"
    fault = {
        "type": "BackupDegraded",
        "status": "True",
        "reason": "Late",
        "message": "The last backup is old.",
    }
    task = {
        "name": name,
        "version": "1.4.0",
        "related_objects": [{"resource": "namespaces", "name": "backup"}],
    }
    # Only the release is told when the fault began, so today's code can know it only from the cluster.
    began = f"{datetime.now(UTC) - timedelta(minutes=30):%Y-%m-%dT%H:%M:%SZ}"
    first = release.module(
        MODULE, {**task, "conditions": [{**fault, "lastTransitionTime": began}], "degraded_inertia": "1h"}
    )
    assert (marks_in(api.get(path)), degraded(api.get(path))) == (
        {"module", "inertia"},
        ("False", "WithinInertia"),
    )

    with cluster.requests() as seen:
        result = module(MODULE, {**task, "conditions": [fault], "degraded_inertia": "1h"})
    assert_nothing_to_do(result, seen)
    assert result["degraded_after"] == first["degraded_after"]

    module(MODULE, {**task, "conditions": [fault], "degraded_inertia": "20m"})
    assert degraded(api.get(path)) == ("True", "Backup_Late")

    result = module(MODULE, {"name": name, "state": "absent"})
    assert (result["failed"], api.find(path)) == (False, None), result
