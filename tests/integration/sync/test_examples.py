"""The examples of the manual and of the modules, on clusters of their own since they use fixed names."""

import shutil

import pytest

from integration.sync.workloads import rolls, uses, workload
from integration.sync.world import path
from testbed.examples import module_examples, page_examples
from testbed.manifests import namespace as namespace_manifest
from testbed.manifests import rule as may
from testbed.manifests import secret


@pytest.fixture(scope="module")
def members(spare_clusters):
    hub, east, west = spare_clusters(3)
    hub.api.add_all(namespace_manifest(name) for name in ("vault", "ingress", "ci", "team-legacy"))
    for member in (hub, east, west):
        member.api.add(namespace_manifest("team-a"))
    hub.api.add(secret("vault", "regcred", {"token": "one"}))
    hub.api.add(secret("ingress", "tls", {"tls.crt": "CERT", "tls.key": "KEY"}, type="kubernetes.io/tls"))
    return {"hub": hub, "east": east, "west": west}


def tasks_of(page, heading=None):
    return [task for example in page_examples(page, heading) for task in example.data]


def test_the_sync_page_and_the_modules_examples(members, playbook, api):
    api.add(namespace_manifest("shop", {"tier": "web"}))
    tasks = [
        *tasks_of("docs/sync.md", "Sync rules"),
        *module_examples("resource_sync_info"),
        *module_examples("resource_sync"),
    ]

    run = playbook(tasks)

    assert run.rc == 0, run
    made = {(change["namespace"], change["name"]) for change in run["Sync the platform's Secrets"]["changes"]}
    assert made >= {("ci", "regcred"), ("shop", "ingress-ca")}
    assert (
        run["List the copies of one set"]["summary"]["synced"]
        == run["Delete every copy of the set"]["summary"]["deleted"]
        >= 3
    )
    documented = page_examples("docs/results.md")[0].data
    assert documented.keys() <= run["Sync the platform's Secrets"].keys()
    assert documented["summary"].keys() == run["Sync the platform's Secrets"]["summary"].keys()


def test_several_clusters_with_the_documented_rights(members, playbook, tmp_path):
    rights = page_examples("docs/rbac.md", "resource_sync")[0].data["rules"]
    for name, member in members.items():
        source_roles = dict.fromkeys(("vault", "ingress"), (may("get", "secrets"),))
        user = member.user(roles=source_roles) if name == "hub" else member.user(cluster_rules=rights)
        shutil.copy(user.kubeconfig, tmp_path / f"{name}.kubeconfig")
    members["east"].api.add(workload("team-a", "web", uses("ingress-ca", "configMap")["volume"]))
    tasks = tasks_of("docs/sync.md", "Several clusters")
    assert playbook(tasks, connect=False).rc == 0
    members["hub"].api.patch(path("ingress", "tls"), {"stringData": {"tls.crt": "NEW"}})

    run = playbook(tasks, connect=False)

    assert run.rc == 0, run
    assert "WARNING]: Without" not in run.output
    assert members["west"].api.get(path("team-a", "ingress-ca", "ConfigMap"))["data"] == {"tls.crt": "NEW"}
    assert rolls(members["east"].api, "team-a") == {"web": 1}


def test_the_documented_rights_serve_a_selector_beside_plain_names(world):
    team = world.namespace("team-a", {"tier": "shop"})
    world.add_secret()
    user = world.cluster.user(cluster_rules=page_examples("docs/rbac.md", "resource_sync")[0].data["rules"])

    assert world.sync(world.rule([team], to={"namespace_selector": "tier=shop"}), kubeconfig=user.kubeconfig)[
        "changed"
    ]
