"""What `site` tells the ClusterOperator."""

import copy

import pytest

from integration.site.helpers import notes, rows, stats
from integration.status.helpers import by_type
from testbed import definitions
from testbed.fault_proxy import FaultProxy
from testbed.faults import first
from testbed.processes import free_port


def test_one_catalog_that_does_not_serve_is_degraded_and_leaves_it_available(site):
    site.keep_only("catalog_registry", "cluster_operator_status")
    serving = site.variables["catalog_registry_definition"]
    down = copy.deepcopy(serving)
    down["metadata"]["name"], down["spec"]["address"] = "gadgets", f"127.0.0.1:{free_port()}"
    site.converge({"catalog_registry_definition": [serving, down], "catalog_registry_wait_timeout": 1})
    assert (site.status.states["Available"], site.status.states["Degraded"]) == ("True", "True")


def test_an_absent_status_is_drift_until_site_deletes_it(api, site):
    site.keep_only("cluster_operator_status")
    assert site.converge().rc == 0
    site.variables["cluster_operator_status_state"] = "absent"
    assert "no longer wanted" in notes(site.audit())
    assert site.converge().rc == 0 and api.find(site.status.path) is None


@pytest.fixture
def operator(api):
    """The path of an operator resource, and the option that names it."""
    definitions.install(api, "etcds.operator.openshift.io")
    kind = {"apiVersion": "operator.openshift.io/v1", "kind": "Etcd"}
    path = api.path(
        api.add({**kind, "metadata": {"name": "cluster"}, "spec": {"managementState": "Managed"}})
    )
    yield path, {**kind, "name": "cluster"}
    api.delete(path)


@pytest.mark.parametrize("in_process", [True, False])
def test_roles_that_fail_before_their_modules_start_tell_the_operator_resource(
    api, site, operator, tmp_path, in_process
):
    site.keep_only("resource_sync", "target_config")
    path, option = operator
    (tmp_path / "pod.yaml").unlink()
    run = site.converge(
        {
            "resource_sync_operator": option,
            "target_config_operator": option,
            "resource_sync_prune": "{{ unset }}",
        },
        in_process=in_process,
    )
    told = by_type(api.get(path))
    assert run.rc == 2 and [entry["status"] for entry in told.values()] == ["True", "True"]
    assert "'unset' is undefined" in told["ResourceSyncControllerDegraded"]["message"]
    assert "pod.yaml" in told["TargetConfigControllerDegraded"]["message"]


def test_a_role_that_is_unmanaged_passes_neither_for_healthy_nor_for_checked(api, site, operator):
    site.keep_only("resource_sync", "cluster_operator_status")
    path, site.variables["resource_sync_operator"] = operator
    api.patch(path, {"spec": {"managementState": "Unmanaged"}})
    assert site.converge().rc == 0
    assert (site.status["Degraded"]["status"], site.status["Degraded"]["reason"]) == (
        "Unknown",
        "ResourceSyncController_Unmanaged",
    )
    audit = site.audit()
    assert (audit.rc, stats(audit)["reconcile_kube_audit"]["checks"]["resource_sync"]["result"]) == (
        2,
        "not checked",
    )


def test_a_slow_run_does_not_clear_the_fault_that_a_later_run_found(cluster, api, site, module):
    site.keep_only("resource_sync", "cluster_operator_status")
    later = {"name": site.home, "conditions": [{"type": "SyncDegraded", "status": "True"}]}
    with FaultProxy(cluster) as proxy:
        proxy.inject(
            first(lambda _: module("cluster_operator_status", later)),
            lambda request: request.is_write,
            times=1,
        )
        run = site.converge({"reconcile_kube_connection": {"kubeconfig": proxy.kubeconfig}})
    assert site.status.states["Degraded"] == "True"
    assert rows(run)["cluster_operator_status"].startswith("skipped") and "Degraded=True" in notes(run)
