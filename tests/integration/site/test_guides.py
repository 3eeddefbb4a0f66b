"""The guides about other tools, whose examples use fixed names and so get a cluster of their own."""

import pytest

from testbed.examples import page_examples
from testbed.guides import follow
from testbed.manifests import namespace, secret, secret_text

DATA = {"token": "one"}
TRACKING = {"app.kubernetes.io/instance": "platform"}


@pytest.fixture(scope="module")
def cluster(module_cluster):
    started = module_cluster()
    started.api.add_all(namespace(name) for name in ("platform", "team-a", "team-b"))
    started.api.add(secret("platform", "regcred", DATA, labels={**TRACKING, "tier": "shared"}))
    return started


@pytest.fixture
def commands(api, playbook, tmp_path):
    def of(page):
        (tmp_path / "cluster.yml").write_text(page_examples(page)[0].text)
        return [run.rc for run in follow(page, playbook)]

    yield of
    for team in ("team-a", "team-b"):
        api.delete(copy(team))


def copy(team):
    return f"/api/v1/namespaces/{team}/secrets/regcred"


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
