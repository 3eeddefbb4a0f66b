import re

import pytest
import yaml

from integration.site.helpers import SECRET_VALUE, leaks, notes, rows, stats
from testbed.etcd_cluster import EtcdCluster
from testbed.examples import page_examples
from testbed.manifests import rule, secret
from testbed.processes import free_port

REPORT = {"reconcile_kube_report": "audit.html"}
HOSTILE = "<script>{{ 7*7 }}</script>\x1b[2J"


@pytest.fixture
def auditor(cluster):
    """The connection of someone with the manual's read-only rights."""
    (role,) = page_examples("docs/rbac.md", "audit")
    return {
        "reconcile_kube_connection": {"kubeconfig": cluster.user(cluster_rules=role.data["rules"]).kubeconfig}
    }


def test_a_reader_finds_drift_a_sick_catalog_and_the_etcd_members(
    cluster, api, site, auditor, registry, tmp_path
):
    assert site.converge().rc == 0
    api.delete(site.copy(0))
    api.patch(site.copy(1), {"stringData": {"token": "marker-of-a-stale-value"}})
    api.patch(f"/api/v1/namespaces/{site.home}/configmaps/pod", {"data": {"pod.yaml": "edited"}})
    registry.close()
    with EtcdCluster(names=("solo",)) as etcd, cluster.requests() as seen:
        run = site.audit({**auditor, **REPORT, "target_config_etcd": etcd.options})

    assert run.rc == 2 and seen.writes == []
    assert rows(run) == {
        "resource_sync": "drifted 1 0 0 2 0 0",
        "catalog_registry": "unhealthy 0 0 1 0 0 0",
        "target_config": "drifted 0 0 0 1 0 0",
        "cluster_operator_status": "not checked 0 0 0 0 1 0",
        "etcd": "no spare voter 1 0 0 0 0 0",
    }
    assert f"Secret {site.teams[0]}/regcred: missing" in notes(
        run
    ) and f"{site.teams[1]}/regcred: differs: token" in notes(run)
    assert run["Verdict"]["msg"] == "Audit failed: 1 unhealthy, 3 drifted, 1 not checked."
    page = (tmp_path / "audit.html").read_text()
    assert all(
        words in page
        for words in (f"{site.teams[0]}/regcred", "NotServing", "solo", f"{site.teams[2]}/regcred")
    )
    assert leaks(run.output + page, SECRET_VALUE, "marker-of-a-stale-value") == []


def test_a_catalog_is_judged_by_the_images_that_the_file_names(site):
    site.keep_only("catalog_registry")
    extracted = {"extractContent": {"catalogDir": "/configs", "cacheDir": "/cache"}}
    site.variables["catalog_registry_definition"]["spec"] = {
        "sourceType": "grpc",
        "image": "a:1",
        "grpcPodConfig": extracted,
    }
    site.variables |= {"catalog_registry_wait": False, "catalog_registry_opm_image": "opm:1"}
    assert site.converge().rc == 0

    for image, reason in {"opm:1": "Starting", "opm:2": "Drifted"}.items():
        assert f"/widgets: {reason}: " in notes(site.audit({"catalog_registry_opm_image": image}))


@pytest.mark.main_job
def test_a_variable_may_refer_to_an_earlier_roles_result(api, site):
    site.keep_only("resource_sync", "target_config")
    site.variables["resource_sync_on_conflict"] = "skip"
    api.add(secret(site.teams[0], "regcred", {"token": "theirs"}))
    site.variables["target_config_force_redeployment_reason"] = (
        "{{ resource_sync_result.changes[0].message | default('unset') }}"
    )
    assert site.converge().rc == 0
    assert rows(site.audit())["target_config"].startswith("in sync")


@pytest.mark.parametrize("in_process", [True, False])
def test_drift_shows_as_a_diff_and_with_more_verbosity_as_a_list(cluster, site, in_process):
    site.keep_only("resource_sync", "target_config")
    with cluster.requests() as seen:
        run = site.audit(diff=True, args=["-v"], in_process=in_process)
    result = run["Compare the cluster with the variables"]
    assert (run.rc, seen.writes, len(result["changes"])) == (2, [], 4)
    assert [entry["after_header"].split()[0] for entry in result["diff"]] == ["Secret", "ConfigMap"]
    assert leaks(run.output, SECRET_VALUE) == []


def test_what_may_not_be_read_is_not_checked(cluster, site):
    assert site.converge().rc == 0
    secrets_only = cluster.user(cluster_rules=[rule("get list", "secrets namespaces")])
    run = site.audit({"reconcile_kube_connection": {"kubeconfig": secrets_only.kubeconfig}})
    assert run.rc == 2, run
    results = {name: row["result"] for name, row in stats(run)["reconcile_kube_audit"]["checks"].items()}
    unseen = ("catalog_registry", "target_config", "cluster_operator_status", "etcd")
    assert results == {"resource_sync": "in sync", **dict.fromkeys(unseen, "not checked")}


def test_an_operator_resource_that_may_not_be_read_leaves_the_status_unchecked(cluster, site):
    site.keep_only("cluster_operator_status")
    operator = {"api_version": "v1", "kind": "Namespace", "name": site.home}
    reader = cluster.user(
        cluster_rules=[{"apiGroups": ["config.openshift.io"], "resources": ["*"], "verbs": ["get"]}]
    )
    connection = {"kubeconfig": reader.kubeconfig}
    run = site.audit({"cluster_operator_status_operator": operator, "reconcile_kube_connection": connection})
    assert (
        stats(run)["reconcile_kube_audit"]["checks"]["cluster_operator_status"]["result"] == "not checked"
    ), run


def test_a_cluster_that_is_down_fails_the_audit(site):
    site.keep_only("resource_sync")
    run = site.audit(
        {"reconcile_kube_connection": {"host": f"https://127.0.0.1:{free_port()}", "api_key": "unused"}}
    )
    assert run.rc == 2 and rows(run)["resource_sync"].startswith("failed") and "Cannot reach" in notes(run)


@pytest.mark.main_job
def test_text_from_the_cluster_stays_text(api, site, tmp_path):
    """OLM's words about a catalog reach the status, both tables and the report."""
    site.keep_only("catalog_registry", "cluster_operator_status")
    source = site.variables["catalog_registry_definition"]
    source |= {
        "metadata": {"name": "widgets", "namespace": site.home},
        "spec": {"sourceType": "grpc", "image": "catalog:1"},
    }
    site.variables |= {"catalog_registry_mode": "olm", "catalog_registry_wait_timeout": 1}
    assert site.converge({"catalog_registry_wait": False}).rc == 0
    api.patch(f"{api.path(source)}/status", {"status": {"reason": "RegistryServerError", "message": HOSTILE}})

    quoting = {
        "type": "QuoteUpgradeable",
        "status": True,
        "message": "{{ catalog_registry_result.catalogs[0].message }}",
    }
    site.variables["cluster_operator_status_conditions"] = [quoting]

    converged, audited = site.converge(), site.audit(REPORT, diff=True)
    predicted = audited["Compare the cluster with the variables"]["diff"][0]["after"]
    messages = [entry.get("message", "") for entry in yaml.safe_load(predicted)["status"]["conditions"]]
    assert any(re.search(f"QuoteUpgradeable: .*{re.escape(HOSTILE)}", text) for text in messages), predicted
    assert HOSTILE in site.status["Degraded"]["message"]
    for run in (converged, audited):
        assert run.rc == 2 and "<script>{{ 7*7 }}</script>" in notes(run) and "\x1b" not in notes(run)
    page = (tmp_path / "audit.html").read_text()
    assert "&lt;script&gt;{{ 7*7 }}&lt;/script&gt;" in page and "<script" not in page
