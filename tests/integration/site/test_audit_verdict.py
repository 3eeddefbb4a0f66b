"""An audit passes only for what it has checked and found well."""

import json

import pytest

from integration.site.helpers import notes, stats
from testbed.etcd_cluster import EtcdCluster
from testbed.manifests import rule

SKIP = "reconcile_kube_audit_skip"


def verdicts(run):
    return {name: row["result"] for name, row in stats(run)["reconcile_kube_audit"]["checks"].items()}


def test_stale_copies_that_may_not_be_read_fail_the_audit_until_it_skips_them(cluster, api, site):
    site.keep_only("resource_sync", "target_config", "cluster_operator_status")
    assert site.converge().rc == 0
    api.patch(site.copy(0), {"stringData": {"token": "stale"}})
    rights = [
        rule("get list", "configmaps namespaces"),
        rule("get", "clusteroperators", "config.openshift.io"),
    ]
    site.variables["reconcile_kube_connection"] = {
        "kubeconfig": cluster.user(cluster_rules=rights).kubeconfig
    }

    blind = site.audit()
    assert (blind.rc, stats(blind)["reconcile_kube_audit"]["ok"]) == (2, False)
    assert verdicts(blind)["resource_sync"] == "not checked" and f"{SKIP}: [resource_sync," in notes(blind)

    with cluster.requests() as seen:
        partial = site.audit({SKIP: ["resource_sync"]})
    assert partial.rc == 0, partial
    assert verdicts(partial) == {
        "resource_sync": "skipped",
        "target_config": "in sync",
        "cluster_operator_status": "skipped",
    }
    assert [request for request in seen.all if request.resource == "secrets"] == []


def test_an_unwanted_copy_that_a_finalizer_keeps_is_drift(api, site):
    site.keep_only("resource_sync")
    assert site.converge().rc == 0
    api.patch(site.copy(0), {"metadata": {"finalizers": ["example.com/hold"]}})
    api.delete_all(map(site.copy, range(3)))
    site.variables["resource_sync_rules"][0]["state"] = "absent"

    run = site.audit()
    assert (run.rc, verdicts(run)) == (2, {"resource_sync": "drifted"})


def test_an_audit_that_may_not_look_everywhere_for_unwanted_copies_does_not_pass(cluster, site):
    site.keep_only("resource_sync")
    site.variables.update(resource_sync_sync_set=site.home, resource_sync_prune=True)
    assert site.converge().rc == 0
    site.variables["resource_sync_rules"][0]["destination"] = {"namespaces": site.teams[:1]}
    auditor = cluster.user(roles={name: [rule("get list", "secrets")] for name in (site.home, site.teams[0])})
    site.variables["reconcile_kube_connection"] = {"kubeconfig": auditor.kubeconfig}

    run = site.audit()
    assert (run.rc, verdicts(run)) == (2, {"resource_sync": "partly checked"})
    assert site.audit({"resource_sync_allowed_namespaces": [site.home, site.teams[0]]}).rc == 0


@pytest.mark.parametrize(
    ("skip", "complaint"),
    [
        (["resource_synk"], f"{SKIP}[0]: 'resource_synk' is not one of resource_sync,"),
        ({"etcd": True}, f"{SKIP}: must be a list"),
        ("Resource_Sync, etcd", "every check was skipped"),
    ],
)
def test_a_skip_list_that_is_mistyped_or_covers_everything_fails(cluster, site, skip, complaint):
    site.keep_only("resource_sync")
    with cluster.requests() as seen:
        run = site.audit({SKIP: skip})
    assert (run.rc, seen.all) == (2, []) and complaint in run.output


def test_a_role_that_selects_nothing_is_not_in_sync_unless_it_removes(site, namespace):
    site.keep_only("resource_sync")
    site.variables["resource_sync_rules"][0]["destination"] = {"namespaces": [f"{namespace.prefix}-taem*"]}
    run = site.audit()
    assert (run.rc, verdicts(run)) == (2, {"resource_sync": "not checked"})
    assert site.audit({"resource_sync_state": "absent", "resource_sync_sync_set": namespace.prefix}).rc == 0


def test_a_status_with_no_api_to_read_it_from_is_not_checked(site, spare_clusters):
    site.keep_only("cluster_operator_status")
    run = site.audit({"reconcile_kube_connection": {"kubeconfig": spare_clusters(1)[0].kubeconfig}})
    assert (run.rc, verdicts(run)) == (2, {"cluster_operator_status": "not checked"})


def test_a_dead_voter_a_lost_quorum_and_an_alarm_are_unhealthy(site, tmp_path):
    site.keep_only("target_config")
    assert site.converge().rc == 0
    with EtcdCluster() as etcd:
        site.variables |= {
            "target_config_etcd": {**etcd.options, "timeout": 3},
            "reconcile_kube_report": "audit.html",
        }
        with etcd.stopped(1, 2):
            lost, page = site.audit(), (tmp_path / "audit.html").read_text()
            assert (lost.rc, verdicts(lost)["etcd"]) == (2, "unhealthy")
            assert "quorum lost" in notes(lost) and "Quorum is lost" in page
            assert site.audit({SKIP: ["etcd"]}).rc == 0
        with etcd.stopped(2):
            down = site.audit({SKIP: ["target_config"]})
            assert (down.rc, verdicts(down)["etcd"]) == (2, "unhealthy") and "voter down" in notes(down)
        member = etcd.call(etcd.members[0], "maintenance/status", {})["header"]["member_id"]
        assert etcd.call(
            etcd.members[0],
            "maintenance/alarm",
            {"action": "ACTIVATE", "memberID": member, "alarm": "NOSPACE"},
        )
        alarmed = site.audit()
        assert (alarmed.rc, verdicts(alarmed)["etcd"]) == (2, "unhealthy") and "m0: alarm: NOSPACE" in notes(
            alarmed
        )


def test_both_tables_and_the_report_name_the_server(cluster, site, tmp_path):
    site.keep_only("resource_sync")
    for run in (site.converge(), site.audit({"reconcile_kube_report": "audit.html"})):
        assert f"Server: {cluster.url}" in run["Summary"]["msg"]
    assert cluster.url in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize("in_process", [True, False])
def test_an_audit_sends_no_dry_run_even_where_it_may_write(cluster, site, in_process):
    site.keep_only("resource_sync", "cluster_operator_status")
    with cluster.requests() as seen:
        run = site.audit(in_process=in_process)
    assert verdicts(run) == {"resource_sync": "drifted", "cluster_operator_status": "drifted"}
    assert {request.verb for request in seen.all} <= {"get", "list"}


def test_the_report_replaces_no_other_file(site, tmp_path):
    site.keep_only("target_config")
    (tmp_path / "package.json").write_text("{}")
    run = site.audit({"reconcile_kube_report": "package.json"})
    assert (tmp_path / "package.json").read_text() == "{}"
    assert "is not an audit report" in run["Verdict"]["msg"]


def test_a_report_of_an_unknown_format_is_refused_before_any_request(cluster, site, tmp_path):
    with cluster.requests() as seen:
        run = site.audit({"reconcile_kube_report": ["audit.yaml", "audit.JSON"]})
    assert (run.rc, seen.all) == (2, []) and not (tmp_path / "audit.yaml").exists()
    (finding,) = json.loads((tmp_path / "audit.JSON").read_text())["findings"]
    assert finding["message"] == "reconcile_kube_report: 'audit.yaml' must end in .html, .json or .xml."
