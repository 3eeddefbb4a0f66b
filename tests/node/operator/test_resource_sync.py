import base64
import json
from pathlib import Path

import pytest

from integration.operator.project import CLUSTER_OPERATOR, USER, condition, kubectl
from testbed.manifests import secret, secret_text

TLS = {"secretRef": {"name": "tls"}}


class World:
    def __init__(self, api, namespace):
        self._api, self.name, self.source = api, namespace.prefix, namespace("source")
        api.add(secret(self.source, "tls", {"ca-bundle.crt": "very-private"}))
        origin = {"namespace": self.source, "name": "tls"}
        self.rule = {
            "kind": "Secret",
            "source": origin,
            "destination": {"namespaces": [f"{self.name}-team*"]},
        }

    def path(self, namespace):
        return f"/api/v1/namespaces/{namespace}/secrets/tls"

    def data(self, namespace):
        return secret_text(self._api.find(self.path(namespace)) or {})


@pytest.fixture
def world(api, namespace):
    return World(api, namespace)


def test_drift_is_repaired_at_once_also_after_a_restart_and_deletion_takes_only_our_copies(
    cluster, api, namespace, operator, world
):
    teams = namespace.many(
        40, "team"
    )  # So many that the module reads them with a list, which starts no watch.
    rule = {
        **world.rule,
        "rename_keys": {"ca-bundle.crt": "LOG_LEVEL"},
        "annotations": {"example.com/noteText": "{{ 7*7 }}"},
    }
    path, wanted = operator.add("ResourceSync", world.name, rules=[rule]), {"LOG_LEVEL": "very-private"}

    assert operator.status(path)["summary"]["created"] == 40
    assert kubectl(cluster, "get", "resourcesync", world.name).stdout.split()[8:13] == [
        "True",
        "AsExpected",
        "40",
        "0",
        "0",
    ]
    assert world.data(teams[0]) == wanted
    assert api.get(world.path(teams[0]))["metadata"]["annotations"]["example.com/noteText"] == "{{ 7*7 }}"

    operator.wait_until_idle()
    api.patch(world.path(teams[0]), {"stringData": {"LOG_LEVEL": "edited"}})
    operator.wait(lambda: world.data(teams[0]) == wanted, "the edit to be undone")

    operator.restart()
    operator.wait_for_runs(1, path)
    operator.wait_until_idle()
    api.delete(world.path(teams[1]))
    operator.wait(lambda: world.data(teams[1]) == wanted, "the copy to come back")

    operator.wait_until_idle()
    api.patch(world.path(teams[2]), {"metadata": {"labels": {"reconcile.kube/module": None}}})  # Handed over.
    operator.status(path, "Conflict")
    api.delete(path, propagationPolicy="Foreground")
    operator.wait(lambda: not api.find(path), "the resource to go")
    assert [team for team in (world.source, *teams) if world.data(team)] == [world.source, teams[2]]
    assert "ownerReferences" not in api.get(world.path(teams[2]))["metadata"]


def test_the_period_follows_sources_and_namespaces_and_a_failure_neither_stops_nor_loops(
    cluster, api, namespace, operator, world
):
    first = namespace("team-a")
    pod = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "web", "image": "none", "envFrom": [TLS]}]},
    }
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "web"}}, "template": pod}
    deployments = f"/apis/apps/v1/namespaces/{first}/deployments"
    api.create(deployments, {"metadata": {"name": "web"}, "spec": spec})
    api.add(secret(namespace("team-foreign"), "tls", {"theirs": "x"}))
    path = operator.add(
        "ResourceSync", world.name, period="1s", rules=[{**world.rule, "restart_consumers": True}]
    )
    status = operator.status(path, "Conflict")
    assert (status["objects"], status["summary"]["failed"]) == (1, 1)
    assert condition({"status": status}, "ResourceSyncControllerDegraded")["status"] == "True"

    second, generation = namespace("team-b"), api.get(f"{deployments}/web")["metadata"]["generation"]
    api.patch(world.path(world.source), {"stringData": {"ca-bundle.crt": "rotated"}})
    operator.wait(
        lambda: world.data(first) == world.data(second) == {"ca-bundle.crt": "rotated"}, "the new value"
    )
    operator.wait(
        lambda: api.get(f"{deployments}/web")["metadata"]["generation"] > generation, "the consumer to roll"
    )

    operator.wait_for_runs(1, path)
    logged = len(operator.log)
    with cluster.requests(USER) as seen:
        operator.wait_for_runs(2, path)
    assert [request for request in seen.writes if request.resource != "leases"] == []
    assert "Reconciler error" not in operator.log[logged:]  # After which it would back off.

    degraded = condition(api.get(CLUSTER_OPERATOR), "Degraded")
    assert (degraded["status"], degraded["reason"]) == ("False", "WithinInertia")
    assert f"ResourceSync {world.name}: Secret" in degraded["message"]


def test_an_unmanaged_resource_writes_and_deletes_nothing(api, namespace, operator, world):
    team = namespace("team")
    path = operator.add("ResourceSync", world.name, rules=[world.rule])
    operator.status(path)
    api.patch(path, {"spec": {"managementState": "Unmanaged"}})
    assert [entry["status"] for entry in operator.status(path, "Unmanaged")["conditions"]] == ["Unknown"]

    operator.wait_until_idle()
    api.patch(world.path(team), {"stringData": {"ca-bundle.crt": "edited"}})
    operator.wait_for_runs(1, path)
    operator.delete(path)
    assert world.data(team) == {"ca-bundle.crt": "edited"}


def test_a_mistyped_period_shows_in_the_status_until_it_is_mended(api, operator, world):
    path = operator.add("ResourceSync", world.name, period="hourly", rules=[], prune=False)
    operator.wait(lambda: "period" in condition(api.get(path), "Failure").get("message", ""), "the complaint")
    api.patch(path, {"metadata": {"annotations": None}, "spec": {"rules": [world.rule]}})
    assert condition({"status": operator.status(path)}, "Failure") == {}


def test_another_cluster_and_no_secret_in_the_log(fresh_cluster, api, namespace, operator, world, tmp_path):
    edge = fresh_cluster()
    here, there = namespace("team"), namespace.on(edge)("team")
    kubeconfig = json.loads(Path(edge.kubeconfig).read_text())
    authority = base64.b64encode(Path(edge.ca_cert).read_bytes()).decode()
    kubeconfig["clusters"][0]["cluster"] = {"server": edge.url, "certificate-authority-data": authority}
    plugin = {
        "name": kubeconfig["users"][0]["name"],
        "user": {"exec": {"command": "touch", "args": [str(tmp_path / "ran")]}},
    }
    keys = {"kubeconfig": json.dumps(kubeconfig), "plugin": json.dumps({**kubeconfig, "users": [plugin]})}
    stored = api.add(secret(world.source, "edge", keys))

    def clusters(key):
        return [
            {"name": "edge", "kubeconfig_secret": {"namespace": world.source, "name": "edge", "key": key}}
        ]

    rules = [world.rule, {**world.rule, "destination": {"namespaces": [there], "clusters": ["edge"]}}]
    verbose = {"ansible.sdk.operatorframework.io/verbosity": "7"}
    path = operator.add(
        "ResourceSync", world.name, annotations=verbose, rules=rules, clusters=clusters("kubeconfig")
    )
    statuses = [operator.status(path)]
    assert (
        secret_text(edge.api.get(world.path(there))) == world.data(here) == {"ca-bundle.crt": "very-private"}
    )

    api.patch(path, {"spec": {"clusters": clusters("plugin")}})
    statuses.append(operator.status(path, "InvalidInput"))
    assert "has exec, but may not run a program" in statuses[-1]["conditions"][0]["message"]
    assert not (tmp_path / "ran").exists()

    api.delete(path)
    statuses.append(operator.status(path, "RemovalFailed"))
    api.patch(path, {"spec": {"clusters": clusters("kubeconfig")}})
    operator.wait(lambda: not api.find(path), "the resource to go")
    assert (edge.api.find(world.path(there)), world.data(here)) == (None, {})

    operator.wait_until_idle()
    folders = [operator.artifacts(path), operator.image.inside("/tmp")]
    files = [file.read_text() for folder in folders for file in folder.rglob("*") if file.is_file()]
    public = "\n".join(
        [operator.log, json.dumps([statuses, api.list("/api/v1/namespaces/default/events")]), *files]
    )
    private = [
        "very-private",
        *api.get(world.path(world.source))["data"].values(),
        edge.token,
        *stored["data"].values(),
    ]
    assert files
    assert [value for value in private if value in public] == []
