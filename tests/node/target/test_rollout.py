"""The playbook rollout, on examples/kubeadm and three real members under three real kubelets.

Restarts are slow, so the tests share the nodes and each checks several things. A test starts from whatever
healthy state the last one left.
"""

import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from testbed.environment import STACK
from testbed.guides import follow
from testbed.node import etcd_nodes
from testbed.node.etcd_nodes import IMAGES, EtcdNodes, EtcdTraffic
from testbed.paths import ROOT
from testbed.processes import wait_for
from testbed.programs import program

pytestmark = pytest.mark.one_way

CONFIGMAPS = "/api/v1/namespaces/kube-system/configmaps"
LOCK = f"{CONFIGMAPS}/reconcile-kube-restart"
INSTALL = "Bring the revision into service, or put the old manifest back"
ARGUMENTS = ["-i", "inventory.yml", "-e", "@cluster.yml"]
FLAG = "        - --snapshot-count=10000\n"


@pytest.fixture(scope="module")
def cluster():
    if reason := etcd_nodes.obstacle():
        pytest.skip(reason)
    with EtcdNodes("3.4") as started, started.quick_restarts():
        yield started


@pytest.fixture(autouse=True)
def example(cluster, tmp_path):
    cluster.wait_until_healthy()
    cluster.copy_example(tmp_path)
    variables = yaml.safe_load((tmp_path / "cluster.yml").read_text())
    variables["target_config_etcd"].update(timeout=30, settle=1)
    (tmp_path / "cluster.yml").write_text(yaml.safe_dump(variables))
    return variables


@pytest.fixture
def publish(cluster, module, example, tmp_path):
    """Stores the example's manifest, with one more flag or another edit, and returns its revision."""

    def store(flag="", edit=lambda text: text, **options):
        template = (tmp_path / "etcd.yaml").read_text()
        assert FLAG in template
        template = edit(template.replace(FLAG, f"{FLAG}        - {flag}\n" if flag else FLAG))
        arguments = {
            "namespace": "kube-system",
            "configmaps": [{"name": "etcd-pod", "template": template}],
            "image": cluster.image,
            "revisions": 5,
            "quorum_gate": "never",
        }
        result = module("target_config", {**arguments, **options})
        assert not result["failed"], result["msg"]
        return result["revision"]["etcd-pod"]

    return store


@pytest.fixture
def rollout(playbook):
    def run(*arguments, check=False, **variables):
        variables = {f"static_pod_rollout_{name}": value for name, value in variables.items()}
        return playbook("reconcile.kube.rollout", args=[*ARGUMENTS, *arguments], vars=variables, check=check)

    return run


def installs(run):
    return [result for name, result in run.tasks if name == INSTALL]


def files(cluster):
    paths = (path for node in cluster.nodes for path in node.manifest.parents[1].rglob("*"))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths if path.is_file()}


def containers(nodes):
    return [node.container_id() for node in nodes]


def revisions(cluster):
    annotations = ((node.pod() or {}).get("metadata", {}).get("annotations", {}) for node in cluster.nodes)
    return [int(one.get("reconcile.kube/revision", 0)) for one in annotations]


def stop_member(cluster, node):
    """As a mistake in an edit by hand would."""
    node.write_manifest(node.manifest.read_text().replace("--snapshot-count", "--snapshot-cuont"))
    wait_for(lambda: not cluster.is_running(node), f"{node.name} to stop")


def manifest_is_replaced(node):
    """A condition to wait for."""
    manifest = node.manifest.read_text()
    return lambda: node.manifest.read_text() != manifest


def test_the_example_is_predicted_and_rolled_out_through_an_outage_with_no_write_lost(
    cluster, playbook, rollout
):
    commands = follow("docs/rollout.md", playbook, "Start on kubeadm")
    assert next(commands).rc == 0
    before, old_containers = files(cluster), containers(cluster.nodes)

    with cluster.requests() as seen:
        check = next(commands)
    assert check.rc == 0, check
    assert files(cluster) == before
    assert [request for request in seen.writes if "dryRun" not in request.uri] == []

    second_node_has_begun = manifest_is_replaced(cluster.nodes[1])
    with EtcdTraffic(cluster) as traffic, ThreadPoolExecutor() as pool:
        running = pool.submit(next, commands)
        wait_for(lambda: running.done() or second_node_has_begun(), "the second node's turn", timeout=600)
        cluster.stop_apiserver()
        time.sleep(5)  # Longer than the client's own retries.
        cluster.start_apiserver()
        run = running.result()
    assert run.rc == 0, run
    assert [result["member"] for result in installs(run) if result["changed"]] == ["cp-1", "cp-2", "cp-3"]
    assert traffic.acknowledged and not traffic.lost_writes()
    assert traffic.stopped_together - {frozenset()} == {frozenset({node.name}) for node in cluster.nodes}
    assert set(containers(cluster.nodes)).isdisjoint(old_containers)
    assert revisions(cluster) == [run[INSTALL]["revision"]] * 3
    for node, predicted in zip(cluster.nodes, installs(check), strict=True):
        assert predicted["diff"][0]["after"] == node.manifest.read_text()
        assert os.listdir(node.manifest.parent) == ["etcd.yaml"]
        assert (node.manifest.stat().st_mode & 0o777, node.manifest.stat().st_uid) == (0o600, 0)
        kept = node.manifest.parents[1] / "reconcile-kube/etcd.yaml.previous"
        assert kept.read_bytes() == before[node.manifest][0]
    assert "Accepted publickey for deploy" in cluster.sshd.log.read_text()

    after = files(cluster)
    with cluster.requests() as seen:
        again = rollout()
    assert again.rc == 0 and not any(result.get("changed") for result in again.results), again
    assert seen.writes == [] and files(cluster) == after


def test_a_revision_that_crashes_touches_one_node_and_the_audit_shows_the_nodes_behind(
    cluster, playbook, publish, rollout
):
    first, *others = cluster.nodes
    manifest, running, untouched = first.manifest.read_text(), revisions(cluster), containers(others)
    crashing = publish("--no-such-flag", revisions=1)

    run = rollout()

    (result,) = installs(run)
    assert run.rc != 0 and result["reason"] == "CrashLooping", run
    assert "flag provided but not defined: -no-such-flag" in result["msg"]
    assert "restored, and its member is healthy" in result["msg"]
    assert first.manifest.read_text() == manifest and cluster.call(first, "kv/range", {"key": "AA=="})
    assert containers(others) == untouched

    latest = publish("--max-txn-ops=200", revisions=1)
    stored = cluster.api.list(f"{CONFIGMAPS}?labelSelector=reconcile.kube/revision-of")
    assert {one["metadata"]["name"] for one in stored} == {f"etcd-pod-{n}" for n in (*running, latest) if n}
    assert crashing < latest

    audit = playbook("reconcile.kube.audit", args=ARGUMENTS)
    assert audit.rc != 0
    for node in cluster.nodes:
        assert re.search(rf"Node {node.name}: behind: runs .* the latest is {latest}", audit.output), audit


def test_a_crash_that_takes_the_api_server_down_is_found_on_the_node(cluster, publish, rollout):
    """As on kubeadm, where each API server uses the member on its own node."""
    node = cluster.nodes[0]
    manifest, has_begun = node.manifest.read_text(), manifest_is_replaced(node)
    publish("--no-such-flag-either")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(rollout)
        wait_for(lambda: running.done() or has_begun(), "the manifest to be replaced")
        cluster.stop_apiserver()
        try:
            wait_for(lambda: not has_begun(), "the manifest to be restored", timeout=250)
        finally:
            cluster.start_apiserver()

    (result,) = installs(running.result())
    assert result["reason"] == "CrashLooping" and "not defined: -no-such-flag-either" in result["msg"], result
    assert "restored, and its member is healthy" in result["msg"] and node.manifest.read_text() == manifest


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("--snapshot-count=10000", "--snapshot-count=${COUNT}", "keeps the placeholder ${COUNT}"),
        ("hostNetwork", "hostNetwrok", 'unknown field "spec.hostNetwrok"'),
        ("name: etcd-certs, mountPath", "name: certs, mountPath", "volumeMounts[1].name: Not found"),
    ],
)
def test_a_bad_manifest_is_refused_before_any_node_is_touched(cluster, publish, rollout, old, new, cause):
    publish(edit=lambda text: text.replace(old, new))
    before = files(cluster)

    run = rollout()

    assert run.rc != 0 and cause in run.results[-1]["msg"], run
    assert installs(run) == [] and files(cluster) == before


def test_a_mistake_on_the_last_node_alone_stops_the_first(cluster, publish, rollout, tmp_path):
    publish("--max-txn-ops=201")
    inventory = tmp_path / "inventory.yml"
    inventory.write_text(inventory.read_text().replace(cluster.nodes[2].address, cluster.nodes[1].address))
    before = files(cluster)

    run = rollout()

    assert run.rc != 0 and "the name or address of another member" in run.output, run
    assert installs(run) == [] and files(cluster) == before


def test_with_a_member_down_only_that_one_may_restart_and_it_can_go_back(cluster, publish, rollout):
    *healthy, down = cluster.nodes
    earlier, untouched = publish("--max-txn-ops=202"), containers(healthy)
    publish("--max-txn-ops=203")
    stop_member(cluster, down)

    refused = rollout("--limit", "cp-1,cp-2")
    assert refused.rc != 0 and [result["reason"] for result in installs(refused)] == ["QuorumUnsafe"], refused

    check = rollout(check=True)
    assert check.rc == 0 and [result["member"] for result in installs(check)] == ["cp-3", "cp-1", "cp-2"], (
        check
    )

    run = rollout("--limit", down.name, revision=earlier)
    assert run.rc == 0 and revisions(cluster)[2] == earlier, run
    assert "--max-txn-ops=202" in down.pod()["spec"]["containers"][0]["command"]
    assert containers(healthy) == untouched


def kill_rollout(cluster, folder, node, moment):
    with subprocess.Popen(
        [STACK / "ansible-playbook", "reconcile.kube.rollout", *ARGUMENTS, "--limit", node.name],
        cwd=folder,
        env={**os.environ, "KUBECONFIG": cluster.kubeconfig},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    ) as run:
        wait_for(moment, "the moment to kill the run")
        # Ansible's workers have sessions of their own, so they are found as its children.
        for pid in (run.pid, *Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()):
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)


def test_a_killed_run_is_finished_while_two_rollouts_and_a_gated_write_take_turns(
    cluster, module, publish, rollout, example, tmp_path
):
    wanted, node = publish("--max-txn-ops=204"), cluster.nodes[1]
    etcd = {key: str(tmp_path / path) for key, path in example["target_config_etcd"].items() if "_" in key}
    gated = {
        "namespace": "kube-system",
        "configmaps": [{"name": "other", "template": "a: b"}],
        "etcd": {**etcd, "timeout": 30, "settle": 0},
    }

    def lock():
        return (cluster.api.find(LOCK) or {}).get("data", {})

    for moment in (lambda: lock().get("state") == "writing", manifest_is_replaced(node)):
        kill_rollout(cluster, tmp_path, node, moment)
        assert lock()["state"] == "writing"
        # This spares the test the 30 seconds after which the lock runs out.
        cluster.api.patch(LOCK, {"data": {"time": str(int(time.time()) - 31)}})
    wait_for(lambda: revisions(cluster)[1] == wanted, "the killed run's pod")
    cluster.wait_until_healthy()
    restarted = node.container_id()

    with EtcdTraffic(cluster) as traffic, ThreadPoolExecutor() as pool:
        runs = [pool.submit(rollout, "--limit", names) for names in ("cp-1", "cp-2,cp-3")]
        wait_for(lambda: any(tuple(traffic.stopped_together)), "a member to stop", timeout=600)
        write = module("target_config", gated)
        runs = [run.result() for run in runs]

    # Had the write not waited, it would have found the gate closed.
    assert write["changed"] and not write["failed"], write["msg"]
    assert [run.rc for run in runs] == [0, 0], runs
    assert max(map(len, traffic.stopped_together)) == 1 and not traffic.lost_writes()
    assert revisions(cluster) == [wanted] * 3 and node.container_id() == restarted
    assert [path for path in files(cluster) if ".before-" in path.name] == []
    assert lock()["state"] == "written"


def test_the_molecule_scenario_upgrades_etcd_and_then_there_is_no_way_back(
    cluster, publish, rollout, tmp_path
):
    old = publish()
    variables = tmp_path / "cluster.yml"
    variables.write_text(variables.read_text().replace(cluster.image, IMAGES["3.5"]))
    cluster.image = IMAGES["3.5"]
    path = f"{os.environ['PATH']}{os.pathsep}{program('kubectl').parent}"

    done = subprocess.run(
        ["molecule", "test", "--scenario-name", "static_pod_rollout"],
        cwd=ROOT,
        env={**os.environ, "KUBECONFIG": cluster.kubeconfig, "PATH": path, "KUBEADM_EXAMPLE": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    for node in cluster.nodes:
        wait_for(
            lambda node=node: cluster.versions(node).get("etcdcluster") == "3.5.0", "the cluster's version"
        )
    before = files(cluster)

    run = rollout(revision=old)

    assert run.rc != 0 and "runs etcd 3.4, which cannot join" in run.results[-1]["msg"], run
    assert installs(run) == [] and files(cluster) == before
