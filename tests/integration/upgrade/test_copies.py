"""resource_sync meets the copies and workloads that a release has left."""

import pytest

from integration.sync.workloads import from_secret, rolls, uses, workload
from integration.upgrade.helpers import assert_nothing_to_do, marks_in, stored
from testbed import faults, webhooks
from testbed.fault_proxy import FaultProxy
from testbed.manifests import configmap, secret

pytestmark = pytest.mark.one_way
COLLECTIONS = ("/api/v1/secrets", "/api/v1/configmaps")


def rule(origin, name, namespaces, destination=(), kind="Secret", source=(), **options):
    return {
        "kind": kind,
        "source": {"namespace": origin, "name": name, **dict(source)},
        "destination": {"namespaces": namespaces, **dict(destination)},
        **options,
    }


def rotate(api, namespace, name, value):
    api.patch(f"/api/v1/namespaces/{namespace}/secrets/{name}", {"stringData": {"token": value}})


def add_running(api, manifest):
    api.patch(f"{api.path(api.add(manifest))}/status", {"status": {"replicas": 1, "readyReplicas": 1}})


def test_copies_of_every_shape_are_left_alone_and_can_be_pruned(
    cluster, api, namespace, spare_clusters, release, module
):
    (edge,) = spare_clusters(1)
    vault, relay, team = (
        namespace("vault"),
        namespace("relay"),
        namespace("team", labels={"tier": namespace.prefix}),
    )
    namespace.on(edge)("team")
    edge.api.add(secret(team, "report", {"token": "from the edge"}))
    api.add_all(
        [
            secret(
                vault,
                "db",
                {"token": "first"},
                labels={"example.com/tier": "a"},
                annotations={"example.com/note": "b"},
            ),
            secret(vault, "tls", {"tls.crt": "public", "tls.key": "private"}, type="kubernetes.io/tls"),
            secret(vault, "blank", {}),
            configmap(vault, "settings", {"token": "info", "unset": ""}, binaryData={"logo": "AP8="}),
            configmap(team, "settings", {"token": "theirs"}),
        ]
    )
    copied = {"copy_labels": ["example.com/*"], "copy_annotations": ["example.com/*"]}
    rules = [
        rule(vault, "db", [relay], labels={"own": "label"}, annotations={"own": "annotation"}, **copied),
        rule(relay, "db", [f"{namespace.prefix}-te*"], restart_consumers=True),
        rule(vault, "tls", [team]),
        rule(
            vault,
            "tls",
            [team],
            {"kind": "ConfigMap", "name": "ca"},
            include_keys=["tls.crt"],
            rename_keys={"tls.crt": "ca"},
        ),
        rule(vault, "blank", [team]),
        rule(
            vault,
            "settings",
            ["*"],
            {"namespace_selector": f"tier={namespace.prefix}"},
            "ConfigMap",
            restart_consumers=True,
        ),
        rule(vault, "db", [team], {"clusters": ["edge"]}),
        rule(team, "report", [relay], source={"cluster": "edge"}),
    ]
    task = {"sync_set": namespace.prefix, "clusters": [{"name": "edge", "kubeconfig": edge.kubeconfig}]}
    release.module("resource_sync", {**task, "rules": rules, "on_conflict": "adopt"})
    add_running(api, workload(team, "web", {**from_secret("db"), **uses("settings", "configMap")["volume"]}))
    rotate(api, vault, "db", "second")
    release.module("resource_sync", {**task, "rules": rules})

    def everything():
        return {
            **stored(api, namespace.prefix, *COLLECTIONS),
            "edge": stored(edge.api, namespace.prefix, *COLLECTIONS),
        }

    before = everything()
    assert marks_in(before, api.list(f"/apis/apps/v1/namespaces/{team}/deployments")) == {
        *("module", "sync-set", "source", "source-cluster", "destination", "keys", "from-secret"),
        *("labels", "annotations", "restarted-for"),
    }
    with cluster.requests() as here, edge.requests() as there:
        result = module("resource_sync", {**task, "rules": rules, "prune": True})
    assert_nothing_to_do(result, here, there)
    assert (result["summary"]["unchanged"], everything(), rolls(api, team)) == (
        len(rules),
        before,
        {"web": 1},
    )
    # Without rules, the report rests on the sources and keys that the copies name.
    both = [*task["clusters"], {"name": "hub", "kubeconfig": cluster.kubeconfig}]
    for question in ({**task, "clusters": both}, {**task, "rules": rules}):
        report = module("resource_sync_info", question)
        assert (report["in_sync"], report["summary"]["synced"]) == (True, len(rules)), report

    # The labels and annotations that the release set go when the rule drops them, and a rotation rolls once.
    rules[0] = rule(vault, "db", [relay])
    rotate(api, vault, "db", "third")
    assert module("resource_sync", {**task, "rules": rules})["summary"]["updated"] == 4
    metadata = api.get(f"/api/v1/namespaces/{relay}/secrets/db")["metadata"]
    assert not {"own", "example.com/tier", "example.com/note"} & {
        *metadata["labels"],
        *metadata["annotations"],
    }
    assert rolls(api, team) == {"web": 2}

    pruned = module("resource_sync", {**task, "rules": rules[:2] + rules[4:], "prune": True})
    assert {(change["action"], change["name"]) for change in pruned["changes"]} == {
        ("deleted", "tls"),
        ("deleted", "ca"),
    }
    removed = module("resource_sync", {**task, "rules": rules[:2] + rules[4:], "state": "absent"})
    assert (removed["failed"], removed["summary"]["deleted"]) == (False, len(rules) - 2), removed
    assert {key.split("/")[1] for key in stored(api, namespace.prefix, *COLLECTIONS)} == {vault}
    assert list(everything()["edge"]) == [f"secrets/{team}/report"]


def test_copies_without_a_set_are_updated_and_deleted(cluster, api, namespace, release, module):
    vault, team = namespace.many(2)
    api.add(secret(vault, "db", {"token": "first"}))
    task = {"rules": [rule(vault, "db", [team]), rule(vault, "db", [team], {"name": "spare"})]}
    release.module("resource_sync", task)
    with cluster.requests() as seen:
        result = module("resource_sync", task)
    assert_nothing_to_do(result, seen)

    rotate(api, vault, "db", "second")
    task["rules"][1]["state"] = "absent"
    changes = module("resource_sync", task)["changes"]
    assert {change["name"]: change["action"] for change in changes} == {"db": "updated", "spare": "deleted"}


def test_copies_that_the_release_got_wrong_are_mended_with_no_restart(
    cluster, api, namespace, release, module
):
    """It copied another tool's label by a glob, and kept no record of a webhook's change."""
    vault, team = namespace.many(2)
    api.add(secret(vault, "db", {"token": "first"}, labels={"argocd.argoproj.io/instance": "vault"}))
    task = {"rules": [rule(vault, "db", [team], copy_labels=["*"], restart_consumers=True)]}
    with webhooks.mutating(cluster, [team], lambda obj: obj["data"].update(injected="aG9vaw==")):
        release.module("resource_sync", task)
        add_running(api, workload(team, "web", from_secret("db")))
        before = api.get(f"/api/v1/namespaces/{team}/secrets/db")
        assert not module("resource_sync", task)["failed"]
        with cluster.requests() as seen:
            result = module("resource_sync", task)
    assert_nothing_to_do(result, seen)
    after = api.get(f"/api/v1/namespaces/{team}/secrets/db")
    assert (after["data"], rolls(api, team)) == (before["data"], {"web": 0})
    assert before["metadata"]["labels"].keys() - after["metadata"]["labels"].keys() == {
        "argocd.argoproj.io/instance"
    }


def test_a_restart_that_was_left_pending_rolls_only_the_workloads_that_missed_it(
    cluster, api, namespace, release, module
):
    vault, team = namespace.many(2)
    api.add_all([secret(vault, "db", {"token": "first"}), secret(vault, "late", {"token": "first"})])
    rules = [rule(vault, name, [team], restart_consumers=True) for name in ("db", "late")]
    release.module("resource_sync", {"rules": rules[:1]})
    for name, reads in {"rolled": "db", "missed": "db", "missed-new": "late"}.items():
        add_running(api, workload(team, name, from_secret(reads)))
    api.add(workload(team, "waiting", from_secret("late")))
    rotate(api, vault, "db", "second")
    with FaultProxy(cluster) as proxy:
        proxy.inject(
            faults.refuse(403), lambda request: request.is_write and request.name.startswith("missed")
        )
        release.module("resource_sync", {"rules": rules, "kubeconfig": proxy.kubeconfig}, fails=True)

    def copies():
        return api.list(f"/api/v1/namespaces/{team}/secrets")

    before = copies()
    assert all("restart-pending" in marks_in(copy) for copy in before)
    assert rolls(api, team) == {"rolled": 1, "missed": 0, "missed-new": 0, "waiting": 0}
    assert not module("resource_sync_info", {"rules": rules})["in_sync"]

    assert not module("resource_sync", {"rules": rules})["failed"]
    assert rolls(api, team) == {"rolled": 1, "missed": 1, "missed-new": 1, "waiting": 0}
    assert "restart-pending" not in marks_in(copies())
    assert [copy["data"] for copy in copies()] == [copy["data"] for copy in before]
    with cluster.requests() as seen:
        result = module("resource_sync", {"rules": rules})
    assert_nothing_to_do(result, seen)
