"""Guides whose examples use fixed names, and so get a cluster of their own."""

import json
from functools import partial

import pytest

from demo.scene import GUIDE_TEAMS, write_fleet_kubeconfig
from testbed.examples import page_examples
from testbed.guides import follow
from testbed.manifests import namespace, secret, secret_text

DATA = {"token": "one"}
TRACKING = {"app.kubernetes.io/instance": "platform"}


@pytest.fixture(scope="module")
def cluster(module_cluster):
    started = module_cluster()
    started.api.add_all(namespace(name) for name in ("platform", *GUIDE_TEAMS))
    started.api.add(secret("platform", "regcred", DATA, labels={**TRACKING, "tier": "shared"}))
    return started


@pytest.fixture
def commands(api, playbook, tmp_path):
    def of(page):
        (tmp_path / "cluster.yml").write_text(page_examples(page)[0].text)
        return [run.rc for run in follow(page, playbook)]

    yield of
    for team in GUIDE_TEAMS:
        if api.find(copy(team)):
            api.delete(copy(team))


def copy(team):
    return f"/api/v1/namespaces/{team}/secrets/regcred"


def test_the_first_example_of_the_readme(api, commands):
    assert commands("README.md") == [0]
    assert secret_text(api.get(copy("team-c"))) == DATA


def test_moving_from_reflector(api, commands):
    reflected = {"reflector.v1.k8s.emberstack.com/reflects": "platform/regcred"}
    api.add_all(secret(team, "regcred", DATA, annotations=reflected) for team in ("team-a", "team-b"))

    assert commands("docs/reflector.md") == [2, 0]
    assert api.get(copy("team-a"))["metadata"]["labels"]["reconcile.kube/sync-set"] == "platform"


def test_living_beside_argo_cd_and_helm(api, commands):
    api.add(secret("team-b", "regcred", {"token": "own"}, labels={"app.kubernetes.io/managed-by": "Helm"}))

    assert commands("docs/gitops.md") == [2, 0]
    assert secret_text(api.get(copy("team-b"))) == {"token": "own"}
    labels = api.get(copy("team-a"))["metadata"]["labels"]
    assert labels["tier"] == "shared" and not TRACKING.keys() & labels.keys()


def test_auditing_in_ci(api, commands, playbook, tmp_path):
    (tmp_path / "cluster.yml").write_text(page_examples("docs/audit.md")[0].text)
    assert playbook("reconcile.kube.site", args=["-e", "@cluster.yml"]).rc == 0
    api.patch(copy("team-b"), {"stringData": {"token": "edited"}})

    assert commands("docs/audit.md") == [2]
    report = json.loads((tmp_path / "out/audit.json").read_text())
    shown = json.loads(page_examples("docs/audit.md", None, "json")[0].text)
    assert shown["hosts"]["localhost"].items() <= report["hosts"]["localhost"].items()
    assert shown == {**report, "time": shown["time"], "hosts": shown["hosts"]}


def test_running_a_fleet(api, cluster, commands, playbook, tmp_path):
    hosts, own_playbook = page_examples("docs/inventory.md")[:2]
    (tmp_path / "hosts.yml").write_text(hosts.text)
    api.add(secret("team-b", "regcred", {"token": "own"}, labels={"app.kubernetes.io/managed-by": "Helm"}))
    run = partial(playbook, env={"KUBECONFIG": write_fleet_kubeconfig(cluster)})

    assert [done.rc for done in follow("docs/inventory.md", run)] == [0, 2, 2]
    api.delete(copy("team-b"))
    assert run(own_playbook.data, args=["-i", "hosts.yml"]).rc == 0
