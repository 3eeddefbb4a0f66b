"""site, audit and watch under the real ansible-runner."""

import base64
import json
import threading

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from integration.awx.helpers import EVENT_CAP, bearer_token, kubeconfig_credential, launched
from integration.site.helpers import SECRET_VALUE, leaks
from testbed import manifests
from testbed.examples import page_examples
from testbed.fault_proxy import FaultProxy
from testbed.faults import first
from testbed.manifests import secret_text
from testbed.playbooks import to_yaml
from testbed.processes import wait_for

CHECK_INPUTS, SYNC = "Check the file and the answers", "Sync Secrets and ConfigMaps"
UNANSWERED = {"kube_survey_variables": "", "kube_survey_prune": "", "kube_survey_on_conflict": ""}


def counts(stats, names):
    return [stats[name] for name in names.split()]


def test_site_with_a_bearer_token_and_audit_with_a_kubeconfig(
    cluster, api, namespace, project, home, rule, tmp_path
):
    teams, other = (
        namespace.many(2),
        cluster.user(cluster_rules=[manifests.rule("get list", "namespaces secrets")]),
    )
    declared = {
        "resource_sync_rules": [rule(teams)],
        "resource_sync_clusters": [{"name": "other", "host": cluster.url, "api_key": other.token}],
        "target_config_namespace": home,
        "target_config_image": "etcd:{{ 1 + 2 }}",
        "target_config_configmaps": [{"name": "pod", "src": "pod.yaml"}],
    }
    project.declare(
        VaultLib().encrypt(to_yaml(declared), VaultSecret(b"sesame")).decode(), "production/cluster.yml"
    )
    project.declare("image: ${IMAGE}\n", "production/pod.yaml")
    (tmp_path / "password").write_text("sesame")
    variables = {"kube_job_file": "production/cluster.yml", **launched(UNANSWERED)}
    flags = f"--diff -vvvv --vault-password-file {tmp_path / 'password'}"

    site = project.run("site.yml", bearer_token(cluster), variables, flags)
    assert site.rc == 0, site
    assert counts(site.artifacts["reconcile_kube_site"], "ok created failed") == [True, 3, 0]
    assert "runs in-process" in site.stored
    assert api.get(f"/api/v1/namespaces/{home}/configmaps/pod")["data"]["pod.yaml"] == "image: etcd:3\n"
    copy = f"/api/v1/namespaces/{teams[0]}/secrets/regcred"
    assert secret_text(api.get(copy)) == {"token": SECRET_VALUE}

    tampered = "marker-of-a-tampered-value"
    api.patch(copy, {"data": {"token": base64.b64encode(tampered.encode()).decode()}})
    with cluster.requests() as seen:
        audit = project.run(
            "audit.yml", kubeconfig_credential(cluster.kubeconfig, tmp_path), variables, flags
        )
    assert (audit.rc, seen.writes) == (2, []), audit
    assert counts(audit.artifacts["reconcile_kube_audit"], "ok in_sync drifted failed") == [False, 2, 1, 0]
    assert leaks(site.stored + audit.stored, SECRET_VALUE, tampered, cluster.token, other.token) == []


@pytest.mark.main_job
def test_answers_outrank_the_file_and_stay_text(cluster, api, namespace, project, home, rule, tmp_path):
    team, evaluated = namespace("team"), tmp_path / "evaluated"
    texts = {
        "sum": "{{ 7*7 }}",
        "program": f"{{{{ lookup('pipe', 'touch {evaluated}') }}}}",
        "number": "4.10",
        "word": "no",
    }
    typed = {
        "resource_sync_rules": [{**rule([team]), "annotations": texts}],
        "target_config_version": "4.10",
        "target_config_force_redeployment_reason": texts["program"],
        "target_config_namespace": home,
        "target_config_env": json.dumps({"PROGRAM": texts["program"]}),
        "cluster_operator_status_name": home,
        "cluster_operator_status_conditions": [
            {"type": "OwnDegraded", "status": "True", "message": texts["program"]}
        ],
        "target_config_configmaps": [{"name": "pod", "template": "sum: '{{ 7*7 }}'\n"}],
    }
    project.declare(
        {"resource_sync_rules": [rule([team], "from-the-file")], "resource_sync_on_conflict": "fail"}
    )
    api.add(manifests.secret(team, "regcred", {"token": "foreign"}))
    # Unmarked, as from an AWX that allows Jinja in every variable.
    text_box = {"kube_survey_variables": to_yaml(typed).replace("\n", "\r\n")}
    answers = launched(
        {"kube_survey_prune": "false", "kube_survey_prune_limit": 3, "kube_survey_on_conflict": "adopt"}
    )

    job = project.run("site.yml", bearer_token(cluster), {**text_box, **answers})
    assert job.rc == 0, job
    (copy,) = api.list(f"/api/v1/namespaces/{team}/secrets")
    assert texts.items() <= copy["metadata"]["annotations"].items()
    assert api.get(f"/api/v1/namespaces/{home}/configmaps/pod")["data"] == {
        "pod.yaml": "sum: '{{ 7*7 }}'\n",
        "version": "4.10",
        "forceRedeploymentReason": texts["program"],
    }
    assert not evaluated.exists()


@pytest.mark.one_way
def test_the_manuals_answer_does_not_prune_what_the_file_keeps(
    cluster, api, namespace, project, home, rule, module
):
    team, newcomer = namespace("team"), namespace("newcomer")
    kept = {"rules": [rule([team])], "sync_set": namespace.prefix, "prune": True}
    module("resource_sync", kept)
    project.declare({f"resource_sync_{name}": value for name, value in kept.items()})
    (example,) = page_examples("docs/awx.md", "The survey")
    typed = example.text.replace("platform", home).replace("team-new", newcomer)

    job = project.run(
        "site.yml", bearer_token(cluster), launched({**UNANSWERED, "kube_survey_variables": typed})
    )
    assert counts(job.artifacts["reconcile_kube_site"], "ok created deleted") == [True, 1, 0], job
    assert api.find(f"/api/v1/namespaces/{team}/secrets/regcred")


@pytest.mark.parametrize(
    ("file", "variables", "message"),
    [
        (
            "a: 1",
            {"kube_survey_variables": "reconcile_kube_connection: {context: other}"},
            "a survey can set no other",
        ),
        (
            "a: 1",
            {"kube_survey_prune": "true", "resource_sync_prune": False},
            "is an extra variable of the job",
        ),
        (
            "a: 1",
            {"kube_survey_prune": "true", "kube_job_may_set": ["catalog_*"]},
            "kube_job_may_set does not list",
        ),
        ("kube_job_may_set: []", {}, "Set it on the job template"),
        (f"a: 1\napi_key: {SECRET_VALUE}: [", {}, "cluster.yml: is not valid YAML at line 2"),
    ],
    ids=["connection", "extra-variable", "may-set", "setting-in-the-file", "broken-file"],
)
def test_bad_input_ends_the_job_before_any_role(project, file, variables, message):
    project.declare(file)
    job = project.run("site.yml", {}, variables)
    assert job.rc == 2 and message in job[CHECK_INPUTS]["msg"], job
    assert "Converge the cluster" not in job.stored
    assert leaks(job.stored, SECRET_VALUE) == []


def test_ten_thousand_objects_fit_an_event_and_are_all_counted(cluster, namespace, project, rule):
    namespace.many(500)
    project.declare(
        {
            "resource_sync_rules": [
                rule([f"{namespace.prefix}-team-*"], f"copy-{number}") for number in range(20)
            ]
        }
    )
    started = [
        project.start(name, bearer_token(cluster), flags="--check --diff")
        for name in ("site.yml", "audit.yml")
    ]
    site, audit = (wait() for wait in started)

    assert (site.rc, site.artifacts["reconcile_kube_site"]["created"]) == (0, 10_000), site
    assert (audit.rc, audit.artifacts["reconcile_kube_audit"]["drifted"]) == (2, 10_000), audit
    result = site[SYNC]
    assert len(result["changes"]) + result["omitted"]["changes"] == 10_000
    assert f"Left out for size: {result['omitted']['changes']} entries of changes" in result["msg"]
    for job in (site, audit):
        # ansible-runner empties a result that is over the cap.
        assert all(event["event_data"]["res"] for event in job.events if "res" in event.get("event_data", {}))
        assert max(path.stat().st_size for path in job.directory.glob("job_events/*")) < EVENT_CAP


@pytest.mark.one_way
def test_more_refusals_than_fit_an_event_are_all_counted_by_an_audit(
    cluster, namespace, project, home, rule, module
):
    teams = namespace.many(40)
    module("resource_sync", {"rules": [rule([home], "readable")]})
    auditor = cluster.user(
        {home: [manifests.rule("get list", "secrets")]}, [manifests.rule("get list", "namespaces")]
    )
    unreadable = [rule(teams, f"{'n' * 240}-{number}") for number in range(30)]
    project.declare(
        {"resource_sync_rules": [rule([home], "readable"), *unreadable], "cluster_operator_status_name": home}
    )

    job = project.run("audit.yml", bearer_token(cluster, auditor.token))
    stats = job.artifacts["reconcile_kube_audit"]
    assert counts(stats["checks"]["resource_sync"], "in_sync not_checked failed") == [1, 1200, 0]
    assert (job.rc, stats["ok"]) == (2, False)
    assert leaks(job.stored, SECRET_VALUE, auditor.token) == []


@pytest.mark.one_way
def test_two_overlapping_jobs_write_each_object_once(cluster, api, namespace, project, rule, module):
    teams = namespace.many(20)
    module(
        "resource_sync",
        {"rules": [rule(teams, "unwanted"), rule(teams, "drifted")], "sync_set": namespace.prefix},
    )
    for team in teams:
        api.patch(f"/api/v1/namespaces/{team}/secrets/drifted", {"data": {"token": ""}})
    wanted = {
        "rules": [rule(teams, "missing"), rule(teams, "drifted")],
        "sync_set": namespace.prefix,
        "prune": True,
    }
    project.declare({f"resource_sync_{name}": value for name, value in wanted.items()})
    planned = [threading.Event(), threading.Event()]

    def start(proxy, own, other):
        """Neither job's writes land before both have planned theirs."""
        proxy.inject(first(lambda _: (own.set(), other.wait(25))), lambda request: request.is_write)
        return project.start("site.yml", {"K8S_AUTH_KUBECONFIG": proxy.kubeconfig})

    with FaultProxy(cluster) as one, FaultProxy(cluster) as two, cluster.requests() as seen:
        jobs = [wait() for wait in [start(one, *planned), start(two, *reversed(planned))]]

    assert [job.rc for job in jobs] == [0, 0], jobs
    assert any(write.status == 409 for write in seen.writes), "the jobs did not meet"
    landed = [(write.namespace, write.name) for write in seen.writes if write.status < 300]
    assert sorted(landed) == [(team, name) for team in teams for name in ("drifted", "missing", "unwanted")]
    assert module("resource_sync", wanted)["msg"] == "40 unchanged."


def test_a_job_with_typed_rules_does_not_report_the_files_rules_as_healthy(
    cluster, api, namespace, project, home, rule
):
    project.declare(
        {"resource_sync_rules": [rule([home], "never-run")], "cluster_operator_status_name": home}
    )
    typed = to_yaml({"resource_sync_rules": [rule([namespace("team")])]})
    job = project.run("site.yml", bearer_token(cluster), launched({"kube_survey_variables": typed}))
    assert (job.rc, list(job.artifacts["reconcile_kube_site"]["roles"])) == (0, ["resource_sync"]), job
    assert "leaves the ClusterOperator as it is" in job.stored


def test_job_tags_do_not_make_an_audit_pass(cluster, project):
    job = project.run("audit.yml", bearer_token(cluster), flags="--tags sync")
    assert job.rc != 0 and "The tags select no task" in job.stored


def test_each_slice_of_an_inventory_gets_the_file_and_the_answers(cluster, api, namespace, project, rule):
    """A slice is a job whose inventory holds only some of the hosts, and no localhost."""
    teams = namespace.many(3)
    connection = {"host": cluster.url}
    hosts = {team: {"reconcile_kube_connection": connection} for team in teams}
    project.declare({"resource_sync_rules": [rule(["{{ inventory_hostname }}"])]})
    api.add(manifests.secret(teams[2], "regcred", {"token": "foreign"}))
    variables = {"reconcile_kube_hosts": "all", **launched({"kube_survey_on_conflict": "adopt"})}

    for names in (teams[0::2], teams[1::2]):
        job = project.run(
            "site.yml", bearer_token(cluster), variables, hosts={name: hosts[name] for name in names}
        )
        assert (job.rc, list(job.artifacts["reconcile_kube_site"]["hosts"])) == (0, names), job
    copies = [secret_text(api.get(f"/api/v1/namespaces/{team}/secrets/regcred")) for team in teams]
    assert copies == [{"token": SECRET_VALUE}] * 3


def test_watch_repairs_for_a_set_time_and_leaves_its_statistics(cluster, api, namespace, project, rule):
    team = namespace("team")
    copy = f"/api/v1/namespaces/{team}/secrets/regcred"
    project.declare({"resource_sync_rules": [rule([team])], "resource_sync_sync_set": namespace.prefix})

    wait = project.start("watch.yml", bearer_token(cluster), {"reconcile_kube_watch_for": "10s"})
    wait_for(lambda: api.find(copy), "the copy")
    api.delete(copy)
    job = wait()

    assert job.rc == 0, job
    assert counts(job.artifacts["reconcile_kube_site"], "ok created failed") == [True, 2, 0]
    assert secret_text(api.get(copy)) == {"token": SECRET_VALUE}
    assert f"created Secret {team}/regcred" in job.stored and SECRET_VALUE not in job.stored
