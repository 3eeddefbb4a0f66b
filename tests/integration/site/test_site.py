import os
import subprocess

import pytest
import yaml

from integration.runner.helpers import inline_vault, vault_arguments
from integration.site.helpers import SECRET_VALUE, leaks, notes, rows, stats
from testbed.manifests import secret
from testbed.playbooks import Unsafe
from testbed.processes import free_port
from testbed.programs import program


@pytest.mark.main_job
@pytest.mark.core
def test_site_converges_and_audit_agrees(cluster, site, tmp_path):
    connection = {
        "reconcile_kube_connection": {
            "host": cluster.url,
            "api_key": cluster.token,
            "ca_cert": str(cluster.ca_cert),
        }
    }
    pinned = {"type": "PinUpgradeable", "status": False, "message": Unsafe("{{ 7*7 }}")}
    site.variables |= {
        **connection,
        "cluster_operator_status_conditions": [pinned],
        "resource_sync_prune": "{{ omit }}",
    }

    first = site.converge(connect=False, diff=True, args=["-vvvv"])
    assert first.rc == 0, first
    assert rows(first) == {
        "resource_sync": "changed 3 0 0 0 0 0",
        "catalog_registry": "changed 1 0 0 0 0 0",
        "target_config": "changed 1 0 0 0 0 0",
        "cluster_operator_status": "changed 1 0 0 0 0 0",
    }
    counts = stats(first)["reconcile_kube_site"]
    assert (counts["ok"], counts["created"], counts["roles"]["resource_sync"]["created"]) == (True, 6, 3)
    assert site.status.states == {
        "Degraded": "False",
        "Progressing": "False",
        "Available": "True",
        "Upgradeable": "False",
    }
    assert site.status["Upgradeable"]["message"] == "PinUpgradeable: {{ 7*7 }}"
    related = [(entry["resource"], entry["name"]) for entry in site.status.status["relatedObjects"]]
    assert related == [
        ("namespaces", site.home),
        ("configmaps", "pod"),
        ("secrets", "regcred"),
        ("catalogsources", "widgets"),
    ]

    # An AWX workflow passes one job's statistics to the next.
    audit = site.audit(
        {**stats(first), "reconcile_kube_report": "out/audit.html"}, connect=False, args=["-vvvv"]
    )
    assert audit.rc == 0, audit
    assert stats(audit)["reconcile_kube_audit"]["in_sync"] == 6
    page = (tmp_path / "out/audit.html").read_text()
    assert "Audit passed" in page and f"{site.teams[2]}/regcred" in page
    assert leaks(first.output + audit.output + page, SECRET_VALUE, cluster.token) == []


def test_a_failed_sync_shows_as_degraded_while_the_rest_goes_on_and_then_clears(cluster, api, site):
    api.add(
        secret(site.teams[1], "regcred", {"token": "theirs"}, labels={"app.kubernetes.io/managed-by": "Helm"})
    )
    failed = site.converge()
    assert failed.rc == 2 and not stats(failed)["reconcile_kube_site"]["ok"]
    assert (rows(failed)["resource_sync"], rows(failed)["catalog_registry"]) == (
        "failed 2 0 0 0 0 1",
        "changed 1 0 0 0 0 0",
    )
    cause = f"Secret {site.teams[1]}/regcred: Conflict: Managed by Helm"
    assert cause in notes(failed) and cause in site.status["Degraded"]["message"]
    assert failed.output.count("Managed by Helm") == 1
    command = [program("kubectl"), "get", "clusteroperator", site.home]
    listed = subprocess.check_output(
        command, env={**os.environ, "KUBECONFIG": cluster.admin_kubeconfig}, text=True
    )
    header, row = listed.splitlines()
    assert row[header.index("DEGRADED") :].startswith("True")

    api.delete(site.copy(1))
    assert site.converge().rc == 0
    assert site.status["Degraded"]["status"] == "False"
    with cluster.requests() as seen:
        again = site.converge()
    assert (again.rc, seen.writes, stats(again)["reconcile_kube_site"]["changed"]) == (0, [], False)


def test_site_names_what_it_deletes(site, namespace):
    site.keep_only("resource_sync")
    site.variables |= {"resource_sync_prune": True, "resource_sync_sync_set": namespace.prefix}
    assert site.converge().rc == 0
    site.variables["resource_sync_rules"][0]["destination"] = {"namespaces": site.teams[1:]}
    assert f"resource_sync: would delete Secret {site.teams[0]}/regcred" in notes(site.converge(check=True))
    assert f"resource_sync: deleted Secret {site.teams[0]}/regcred" in notes(site.converge())


def test_a_later_role_sees_that_an_earlier_one_failed(api, site):
    site.keep_only("resource_sync", "target_config")
    api.add(secret(site.teams[0], "regcred", {"token": "theirs"}))
    reason = "sync {{ 'failed' if resource_sync_result is failed else 'passed' }}"
    assert site.converge({"target_config_force_redeployment_reason": reason}).rc == 2
    stored = api.get(f"/api/v1/namespaces/{site.home}/configmaps/pod")
    assert stored["data"]["forceRedeploymentReason"] == "sync failed"


def test_roles_that_die_never_count_as_healthy(site):
    away = {"name": "away", "host": f"https://127.0.0.1:{free_port()}", "api_key": "marker-of-a-credential"}
    site.variables["resource_sync_rules"][0]["destination"]["clusters"] = ["away"]
    del site.variables["target_config_namespace"]
    run = site.converge(
        {"resource_sync_clusters": [away], "catalog_registry_mode": "{{ no_such_mode }}"}, args=["-vvvv"]
    )
    assert run.rc == 2
    assert [row.split()[0] for row in rows(run).values()] == ["failed", "failed", "failed", "changed"]
    degraded = site.status["Degraded"]
    reasons = [
        "CatalogRegistry_InvalidInput",
        "ResourceSyncController_Error",
        "TargetConfigController_SynchronizationError",
    ]
    assert degraded["reason"].split("::") == reasons
    for cause in (
        "Cannot reach",
        "catalog_registry_mode: 'no_such_mode' is undefined",
        "namespace: is required",
    ):
        assert cause in degraded["message"] and cause in notes(run)
    assert "versions" not in site.status.status
    assert leaks(run.output, away["api_key"]) == []


def test_a_role_that_crashes_is_reported_and_an_importing_playbooks_tags_reach_every_role(site, playbook):
    site.keep_only("resource_sync", "cluster_operator_status")
    interpreter = "{{ '/no/such/python' if role_name == 'resource_sync' else ansible_playbook_python }}"
    variables = {**site.variables, "ansible_python_interpreter": interpreter}
    run = playbook(
        [{"import_playbook": "reconcile.kube.site", "tags": ["kube"]}],
        vars=variables,
        args=["--tags", "kube"],
    )
    assert run.rc == 2 and rows(run)["resource_sync"] == "failed 0 0 0 0 0 1", run
    assert "failed before its module gave a result" in site.status["Degraded"]["message"]


@pytest.mark.main_job
def test_a_roles_variables_are_evaluated_once_and_text_stays_text(api, site, tmp_path):
    site.keep_only("resource_sync")
    (rule,) = site.variables["resource_sync_rules"]
    annotations = {
        "sum": "is {{ 1 + 1 }}",
        "text": Unsafe("{{ 7*7 }}"),
        "passed": "{{ text }}",
        "gone": "{{ omit }}",
    }
    rule |= {"annotations": annotations, "labels": "{{ labels }}", "include_keys": "{{ omit }}"}
    (tmp_path / "vault.yml").write_text(inline_vault("resource_sync_sync_set", "vaulted-set"))
    others = {"text": Unsafe("{{ 6*6 }}"), "labels": {"kept": "{{ 'it' }}", "gone": "{{ omit }}"}}
    run = site.converge(others, args=["-e", "@vault.yml", *vault_arguments(tmp_path)])
    assert run.rc == 0, run
    metadata = api.get(site.copy(0))["metadata"]
    assert [metadata["annotations"].get(key) for key in annotations] == [
        "is 2",
        "{{ 7*7 }}",
        "{{ 6*6 }}",
        None,
    ]
    assert (metadata["labels"]["kept"], "gone" in metadata["labels"]) == ("it", False)
    assert "vaulted-set" in metadata["labels"].values()


def test_a_playbook_can_skip_ours_and_go_on_after_them(site, playbook):
    site.keep_only("resource_sync")
    skipped = [{"import_playbook": f"reconcile.kube.{name}", "when": False} for name in ("site", "audit")]
    after = {
        "hosts": "localhost",
        "gather_facts": False,
        "tasks": [{"name": "after", "debug": {"var": "resource_sync_result"}}],
    }
    run = playbook([*skipped, {"import_playbook": "reconcile.kube.site"}, after], vars=site.variables)
    assert run.rc == 0 and run["after"]["resource_sync_result"]["summary"]["created"] == 3, run


def test_a_misspelt_variable_stops_the_run_before_any_request(cluster, site):
    with cluster.requests() as seen:
        run = site.converge({"resource_sync_prnue": True})
    assert run.rc == 2 and seen.all == []
    assert "did you mean resource_sync_prune?" in notes(run)


@pytest.mark.parametrize(
    ("variables", "args", "complaint"),
    [
        ({"reconcile_kube_connection": None}, [], "reconcile_kube_connection: has no value"),
        (
            {"reconcile_kube_connection": {"concurrency": 2}, "context": "staging"},
            [],
            "context would be ignored",
        ),
        ({"allowed_namespaces": ["ci"]}, [], "set it as resource_sync_allowed_namespaces"),
        ({}, ["--tags", "resource_sync"], "resource_sync is not a tag here"),
        ({}, ["--skip-tags", "target_config"], "target_config is not a tag here"),
    ],
)
def test_a_narrowing_that_would_not_apply_stops_the_run(cluster, site, variables, args, complaint):
    with cluster.requests() as seen:
        run = site.converge(variables, args=args)
    assert (run.rc, seen.all) == (2, [])
    assert complaint in run.output


def test_a_variable_of_the_users_may_feed_the_connection(cluster, site):
    site.keep_only("resource_sync")
    variables = {
        "kubeconfig": cluster.kubeconfig,
        "reconcile_kube_connection": {"kubeconfig": "{{ kubeconfig }}"},
    }
    assert site.converge(variables, connect=False).rc == 0


def test_check_mode_writes_nothing_as_ordinary_modules_too(cluster, site):
    with cluster.requests() as seen:
        run = site.converge(check=True, in_process=False)
    assert (run.rc, seen.writes, rows(run)["resource_sync"]) == (0, [], "would change 3 0 0 0 0 0")


@pytest.mark.parametrize("mistake", [{"host": "{{ no_such_host }}"}, {"validate_certs": "perhaps"}])
def test_a_bad_connection_shows_no_credential(cluster, site, tmp_path, mistake):
    site.keep_only("resource_sync", "cluster_operator_status")
    file = tmp_path / "connection.yml"
    connection = {"api_key": cluster.token, "host": cluster.url, **mistake}
    file.write_text(
        yaml.safe_dump({"reconcile_kube_connection": connection}, default_flow_style=None, width=1000)
    )
    with cluster.requests() as seen:
        run = site.converge(args=["-vvvv", "-e", f"@{file}"])
    assert run.rc == 2 and seen.all == []
    assert "resource_sync, cluster_operator_status: reconcile_kube_connection" in notes(run)
    assert leaks(run.output, cluster.token) == []


@pytest.mark.parametrize(
    ("template", "cause"), [("no_such_host", "'no_such_host' is undefined"), ("1 | bad", "a template")]
)
def test_a_bad_template_among_the_clusters_shows_no_credential(site, tmp_path, template, cause):
    site.keep_only("resource_sync")
    file = tmp_path / "clusters.yml"
    file.write_text(
        "resource_sync_clusters: [{name: edge, api_key: marker-of-a-credential, host: '{{ "
        + template
        + " }}'}]"
    )
    run = site.converge(args=["-vvvv", "-e", f"@{file}"])
    assert run.rc == 2 and f"resource_sync_clusters: {cause}" in notes(run)
    assert leaks(run.output, "marker-of-a-credential") == []
