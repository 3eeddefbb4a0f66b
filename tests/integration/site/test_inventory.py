"""site and audit with one inventory host for each cluster."""

import json
import os
import re
import select
import signal
import socket
import subprocess
from xml.etree import ElementTree

import pytest

from integration.site.helpers import SECRET_VALUE, leaks, notes, rows, stats
from testbed.environment import STACK
from testbed.manifests import secret
from testbed.playbooks import to_yaml

REPORTS = ["audit.html", "audit.json", "audit.xml"]


def results(run, statistic="reconcile_kube_site"):
    return {host: row["result"] for host, row in stats(run)[statistic]["hosts"].items()}


def failed_hosts(run):
    return re.findall(r"^(\S+) +: ok=.* failed=[1-9]", run.output, re.MULTILINE)


@pytest.mark.main_job
def test_a_cluster_that_is_down_is_one_row_of_one_table_and_one_report(cluster, fleet, site, tmp_path):
    fleet.take_down("canary")
    fleet.shared["cluster_operator_status_name"] = "{{ team }}"
    converged = fleet.run("site", "--limit", "canary,east")
    assert (converged.rc, fleet.served, failed_hosts(converged)) == (2, ["east"], ["canary"]), converged
    assert rows(converged)["east"] == f"changed 2 0 0 0 0 0 {cluster.url}"
    assert list(rows(converged)) == ["canary", "east"]
    assert rows(converged)["canary"].startswith("failed 0 0 0 0 0 2 ")
    assert converged.output.count("Cannot reach") == converged.output.count("UNCHANGED") == 1, converged

    del fleet.shared["cluster_operator_status_name"]
    audited = fleet.run("audit", vars={"reconcile_kube_report": REPORTS})
    assert (audited.rc, failed_hosts(audited)) == (2, ["canary", "west"]), audited
    assert results(audited, "reconcile_kube_audit") == {
        "canary": "failed",
        "east": "in sync",
        "west": "drifted",
    }
    page, text, junit = ((tmp_path / name).read_text() for name in REPORTS)
    report = json.loads(text)
    down, missing = report["findings"]
    assert (report["ok"], down["host"], down["reason"]) == (False, "canary", "Unreachable")
    assert missing == {
        "host": "west",
        "check": "resource_sync",
        "result": "drifted",
        "kind": "Secret",
        "namespace": site.teams[2],
        "name": "regcred",
        "cluster": "",
        "reason": "Missing",
        "message": "",
    }
    cases = ElementTree.fromstring(junit).iter("testcase")
    assert {case.get("classname"): [outcome.tag for outcome in case] for case in cases} == {
        "canary": ["error"],
        "east": [],
        "west": ["failure"],
    }
    assert "Audit failed on 2 of 3 hosts." in page and f"{site.teams[1]}/regcred" in page
    everything = converged.output + audited.output + page + text + junit
    assert leaks(everything, SECRET_VALUE, cluster.token, "marker-of-a-credential") == []


def test_a_batch_that_fails_stops_the_later_ones(api, cluster, fleet, site, tmp_path):
    api.add(secret(site.teams[1], "regcred", {"token": "theirs"}))
    stopped = fleet.run("site", "-e", "reconcile_kube_serial=2")
    assert (stopped.rc, failed_hosts(stopped), api.find(site.copy(2))) == (2, ["east"], None), stopped
    assert results(stopped) == {"canary": "changed", "east": "failed", "west": "not run"}

    api.delete(site.copy(1))
    whole = fleet.run("site", "-e", "reconcile_kube_serial=1,50%", diff=True)
    assert "changed: [west]" in whole.output and f"Secret {site.teams[2]}/regcred" in whole.output
    assert (whole.rc, results(whole)) == (0, {"canary": "ok", "east": "changed", "west": "changed"}), whole
    assert (whole.output.count("PLAY ["), whole.output.count("UNCHANGED")) == (3, 1)

    for _ in range(2):  # The second run replaces the reports of the first.
        with cluster.requests() as seen:
            audited = fleet.run("audit", "-e", f"reconcile_kube_report={','.join(REPORTS)}")
        assert (audited.rc, seen.writes) == (0, []), audited
    report = json.loads((tmp_path / "audit.json").read_text())
    assert (report["ok"], report["findings"], list(report["hosts"])) == (True, [], list(fleet.NAMES))


@pytest.mark.parametrize("name", ["site", "audit"])
def test_a_host_that_names_no_cluster_or_has_a_near_miss_sends_no_request(cluster, fleet, name):
    del fleet.shared["reconcile_kube_connection"]
    fleet.hosts["east"]["reconcile_kube_connection"] = {"context": None, "request_timeout": 5}
    fleet.hosts["west"] |= {"reconcile_kube_connection": {"context": "west"}, "resource_sync_prnue": True}
    with cluster.requests() as seen:
        run = fleet.run(name)
    assert (run.rc, seen.all, failed_hosts(run)) == (2, [], list(fleet.NAMES)), run
    assert re.search(r"\[canary, east\] .*reconcile_kube_connection: names no cluster", notes(run))
    assert re.search(r"\[west\] .*did you mean resource_sync_prune\?", notes(run))


def test_one_connection_in_the_extra_variables_is_refused(cluster, fleet):
    with cluster.requests() as seen:
        run = fleet.run("audit", "-e", json.dumps({"reconcile_kube_connection": {"context": "east"}}))
    assert (run.rc, seen.all, failed_hosts(run)) == (2, [], list(fleet.NAMES)), run
    assert "every host would reach the same cluster" in notes(run)


@pytest.mark.parametrize("in_process", [True, False])
def test_each_host_runs_its_own_roles_in_order(api, fleet, site, in_process):
    """The first host has only the last role, and a refused one holds nobody up."""
    rules = fleet.shared.pop("resource_sync_rules")
    fleet.hosts["canary"]["cluster_operator_status_name"] = "{{ team }}"
    fleet.hosts["east"] |= {"resource_sync_rules": rules, "cluster_operator_status_name": site.home}
    run = fleet.run("site", "--forks", "1", in_process=in_process)
    assert results(run) == {"canary": "changed", "east": "changed", "west": "failed"}, run
    assert (fleet.served, site.status["Degraded"]["status"]) == (["east"], "False")
    assert "[west] Nothing is declared" in notes(run)


def test_a_playbook_of_the_users_may_set_the_hosts_and_more(fleet, playbook):
    variables = {"reconcile_kube_hosts": ["east", "west"], "reconcile_kube_serial": [1], **fleet.shared}
    fleet.shared = {}
    options = {**fleet.options(), "args": ["-i", "hosts.yml"]}
    run = playbook([{"import_playbook": "reconcile.kube.site", "vars": variables}], **options)
    assert (run.rc, fleet.served, run.output.count("PLAY [")) == (0, ["east", "west"], 2), run


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        ("reconcile_kube_serial: 1", "reconcile_kube_serial: has no effect as a variable of a host"),
        ("resource_sync_rules: []", "duplicate key at line"),
    ],
)
def test_a_group_variable_that_ansible_would_pass_over_is_refused(cluster, fleet, more, complaint):
    fleet.shared = to_yaml(fleet.shared) + more
    with cluster.requests() as seen:
        run = fleet.run("site")
    assert (run.rc, seen.all) == (2, []) and complaint in run.output, run


def test_hosts_set_in_the_inventory_do_not_send_the_run_to_the_current_context(cluster, site, tmp_path):
    (tmp_path / "hosts.yml").write_text("all: {hosts: {east: {}}, vars: {reconcile_kube_hosts: all}}")
    with cluster.requests() as seen:
        run = site.converge(args=["-i", "hosts.yml"])
    assert (run.rc, seen.all) == (2, []) and "reconcile_kube_hosts: has no effect" in notes(run)


@pytest.mark.parametrize("prune", [True, " Yes "])
def test_hosts_that_would_prune_each_others_copies_are_refused(cluster, fleet, prune):
    fleet.shared |= {"resource_sync_prune": prune, "resource_sync_sync_set": "platform"}
    with cluster.requests() as seen:
        run = fleet.run("site", vars={"reconcile_kube_connection": {"context": "east"}})
    assert (run.rc, seen.all) == (2, []) and "would delete the copies of east, west" in notes(run)


def test_hosts_that_share_a_cluster_may_prune_only_in_separate_namespaces(fleet):
    fleet.shared |= {
        "resource_sync_prune": True,
        "resource_sync_sync_set": fleet.site.home,
        "resource_sync_allowed_namespaces": [fleet.site.home, "{{ team }}"],
        "reconcile_kube_connection": {"context": "{{ cluster_name }}"},
    }
    for name, context in zip(fleet.NAMES, ("canary", "east", "east"), strict=True):
        fleet.hosts[name]["cluster_name"] = context
    fleet.hosts["east"]["resource_sync_allowed_namespaces"] = [fleet.site.home, *fleet.site.teams[1:]]

    run = fleet.run("site", "--limit", "east,west")
    assert fleet.served == ["west"] and "would delete the copies of west" in notes(run), run

    del fleet.hosts["east"]["resource_sync_allowed_namespaces"]
    run = fleet.run("site", "--limit", "east,west")
    assert (run.rc, fleet.served) == (0, ["east", "west"]), run


def test_a_host_that_prunes_and_has_no_rules_fails_alone(fleet):
    rules = fleet.shared.pop("resource_sync_rules")
    fleet.shared |= {"resource_sync_prune": True, "resource_sync_sync_set": fleet.site.home}
    fleet.hosts["east"]["resource_sync_rules"] = rules
    run = fleet.run("site", "--limit", "east,west")
    assert fleet.served == ["east"] and rows(run)["west"].startswith("failed"), run
    assert "[west] resource_sync: rules" in notes(run)


def test_a_mistake_in_a_later_role_keeps_the_result_of_an_earlier_one(fleet, site):
    fleet.hosts["east"] |= {
        "target_config_namespace": "{{ unset }}",
        "cluster_operator_status_name": site.home,
    }
    run = fleet.run("site", "--limit", "east")
    assert rows(run)["east"].startswith("failed 2 0 0 0 0 1"), run
    assert "'unset' is undefined" in site.status["Degraded"]["message"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_further_host_is_begun_once_ansible_playbook_is_stopped(fleet, tmp_path, number):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(120)
        server = f"https://127.0.0.1:{silent.getsockname()[1]}"
        fleet.hosts["canary"]["reconcile_kube_connection"] = {"host": server, "api_key": "unused"}
        options = fleet.options("--forks", "1")
        # Every process of the run inherits this pipe, so it ends when the last of them does.
        read_end, write_end = os.pipe()
        process = subprocess.Popen(
            [STACK / "ansible-playbook", "reconcile.kube.site", *options["args"]],
            cwd=tmp_path,
            env={**os.environ, **options["env"]},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[write_end],
        )
        os.close(write_end)
        with silent.accept()[0]:
            process.send_signal(number)
            process.wait(120)
    with open(read_end) as pipe:
        assert select.select([pipe], [], [], 120)[0]
    assert fleet.served == []
