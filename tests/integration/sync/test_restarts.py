import pytest

from integration.sync.workloads import PLURALS, container, from_secret, rolls, uses, workload
from integration.sync.world import counts, outcomes, path
from testbed.manifests import rule as may

pytestmark = pytest.mark.one_way

PENDING = "reconcile.kube/restart-pending"
ON = {"restart_consumers": True}


@pytest.fixture
def team(world):
    """A namespace with copies of the Secrets regcred and second, and the Deployment app that reads both."""
    (name,) = world.namespace.many(1)
    world.add_secret()
    world.add_secret(name="second")
    world.sync(world.rule(), world.rule(name="second"))
    world.api.add(workload(name, "app", from_secret("regcred", "second")))
    return name


@pytest.mark.core
@pytest.mark.parametrize(
    ("kind", "stem", "other"), [("Secret", "secret", "configMap"), ("ConfigMap", "configMap", "secret")]
)
def test_every_kind_of_consumer_rolls_and_nothing_else(world, kind, stem, other):
    (team,) = world.namespace.many(1)
    (world.add_secret if kind == "Secret" else world.add_configmap)({"token": "one"})
    world.sync(world.rule(kind=kind))
    consumers = [
        workload(team, f"{how}-{owner.lower()}", pod, owner)
        for how, pod in uses("regcred", stem).items()
        for owner in PLURALS
    ]
    bystanders = {
        "pull-secret": {"imagePullSecrets": [{"name": "regcred"}]},
        "other-name": uses("other", stem)["volume"],
        "other-kind": uses("regcred", other)["volume"],
    }
    world.api.add_all([*consumers, *(workload(team, name, pod) for name, pod in bystanders.items())])
    world.api.patch(path(world.source, kind=kind), {"data": {"token": "dHdv"}})

    result = world.converge(world.rule(kind=kind, **ON))

    assert rolls(world.api, team) == {
        **{item["metadata"]["name"]: 1 for item in consumers},
        **dict.fromkeys(bystanders, 0),
    }
    assert counts(result) == {"updated": len(consumers) + 1}
    assert sum(change.get("reason") == "Restarted" for change in result["changes"]) == len(consumers)
    assert PENDING not in world.copy(team, kind=kind)["metadata"]["annotations"]


def test_several_changed_inputs_roll_a_workload_once_and_last(world, team):
    world.set_secret({"token": "two"})
    world.set_secret({"token": "two"}, "second")

    with world.cluster.requests() as seen:
        result = world.sync(world.rule(**ON), world.rule(name="second", **ON))

    assert [(write.verb, write.resource) for write in seen.writes][:3] == [
        *[("update", "secrets")] * 2,
        ("patch", "deployments"),
    ]
    assert rolls(world.api, team) == {"app": 1}
    assert result["changes"][0]["message"] == "Restarted for Secret regcred, Secret second."


def test_switching_the_option_on_and_a_change_of_metadata_roll_nothing(world, team):
    with world.cluster.requests() as seen:
        assert not world.sync(world.rule(**ON))["changed"]
        assert world.sync(world.rule(labels={"a": "b"}, **ON))["changed"]

    assert rolls(world.api, team) == {"app": 0}
    assert {request.resource for request in seen.all} == {"namespaces", "secrets"}


def test_a_rule_without_the_option_rolls_nothing(world, team):
    world.set_secret({"token": "two"}, "second")

    assert counts(world.sync(world.rule(**ON), world.rule(name="second"))) == {"updated": 1, "unchanged": 1}
    assert rolls(world.api, team) == {"app": 0}


def test_a_copy_that_is_made_again_rolls_only_workloads_with_running_pods(world, team):
    running = world.api.add(workload(team, "running", from_secret("regcred")))
    world.api.patch(f"{world.api.path(running)}/status", {"status": {"replicas": 1, "readyReplicas": 1}})
    world.api.delete(path(team))

    world.converge(world.rule(**ON))

    assert rolls(world.api, team) == {"app": 0, "running": 1}


@pytest.mark.parametrize(
    ("rights", "rolled"),
    [
        ([may("get update", "secrets")], 0),
        ([may("get update", "secrets"), may("list", " ".join(PLURALS.values()), "apps")], 0),
        ([may("get update", "secrets"), may("list patch", " ".join(PLURALS.values()), "apps")], 1),
    ],
    ids=["before finding the consumers", "before the restart", "after the restart"],
)
def test_a_run_that_stops_after_the_copy_is_finished_by_the_next(world, team, rights, rolled):
    world.set_secret({"token": "two"})
    rule = world.rule([team], **ON)
    assert world.sync(rule, kubeconfig=world.cluster.user(cluster_rules=rights).kubeconfig)["failed"]
    assert (world.text(team), rolls(world.api, team)) == ({"token": "two"}, {"app": rolled})
    assert world.info(rule)["secrets"][0]["reason"] == "RestartPending"

    assert world.converge(rule)["changed"]

    assert rolls(world.api, team) == {"app": 1}
    assert world.info(rule)["in_sync"]


def test_a_workload_waits_for_an_input_that_could_not_be_written(world, team):
    world.set_secret({"token": "two"})
    world.set_secret({"token": "two"}, "second")
    rights = [may("get", "secrets"), {**may("update patch", "secrets"), "resourceNames": ["regcred"]}]
    user = world.cluster.user(cluster_rules=[*rights, may("list patch", " ".join(PLURALS.values()), "apps")])
    rules = [world.rule([team], **ON), world.rule([team], "second", **ON)]

    assert world.sync(*rules, kubeconfig=user.kubeconfig)["changes"][0]["reason"] == "DependencyFailed"
    assert rolls(world.api, team) == {"app": 0}
    world.converge(*rules)
    assert rolls(world.api, team) == {"app": 1}


def test_the_mark_on_a_workload_does_not_follow_from_the_value(world, team):
    marks = []
    for value in ("a", "b", "a"):
        world.set_secret({"token": value})
        world.sync(world.rule(**ON))
        marks.append(
            world.api.get(f"/apis/apps/v1/namespaces/{team}/deployments/app")["spec"]["template"]["metadata"][
                "annotations"
            ]
        )

    assert len({mark["reconcile.kube/restarted-for"] for mark in marks}) == 3


def test_finding_consumers_takes_three_lists_and_unused_copies_one_write(world):
    teams = world.namespace.many(40)
    world.add_secret()
    world.sync(world.rule())
    world.api.add(workload(teams[7], "app", from_secret("regcred")))
    world.set_secret({"token": "two"})

    with world.cluster.requests() as seen:
        result = world.sync(world.rule(**ON))

    assert sorted(
        request.resource
        for request in seen.all
        if request.verb == "list" and request.resource in PLURALS.values()
    ) == sorted(PLURALS.values())
    assert len(seen.writes) == len(teams) + 2
    assert len(outcomes(result)) == len(teams)


def test_the_entry_says_when_the_pods_may_stay(world, team):
    def stateful(name, **spec):
        manifest = workload(team, name, from_secret("regcred"), "StatefulSet")
        return {**manifest, "spec": {**manifest["spec"], **spec}}

    owned = workload(team, "owned", from_secret("regcred"))
    owner = {
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "name": "main",
        "uid": "1234",
        "controller": True,
    }
    owned["metadata"]["ownerReferences"] = [owner]
    paused = workload(team, "paused", from_secret("regcred"))
    paused["spec"]["paused"] = True
    partitioned = {"updateStrategy": {"rollingUpdate": {"partition": 2}}}
    on_delete = stateful("on-delete", updateStrategy={"type": "OnDelete"})
    world.api.add_all(
        [
            owned,
            paused,
            on_delete,
            stateful("none", replicas=2, **partitioned),
            stateful("some", replicas=3, **partitioned),
        ]
    )
    world.set_secret({"token": "two"})

    entries = {change["name"]: change for change in world.converge(world.rule(**ON))["changes"]}

    assert entries["app"]["reason"] == "Restarted"
    for name, words in {
        "owned": "controlled by Widget main",
        "paused": "until it is resumed",
        "on-delete": "until they are deleted",
        "none": "No pod is replaced",
        "some": "2 of its 3 pods stay",
    }.items():
        assert (entries[name]["reason"], words in entries[name]["message"]) == ("RestartRequested", True)


def readers_of(team, key):
    """Workloads that read only this key of regcred, each in another way."""
    items = [{"key": key, "path": "dir/file"}]
    both = [*items, {"key": "token" if key == "other" else "other", "path": "unused"}]

    def mounted(sub_path, **secret):
        mount = {"name": "v", "mountPath": "/in", "subPath": sub_path}
        return {
            "volumes": [{"name": "v", "secret": {"secretName": "regcred", **secret}}],
            "containers": [container(volumeMounts=[mount])],
        }

    pods = {
        "env": {
            "containers": [
                container(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "regcred", "key": key}}}])
            ]
        },
        "items": mounted("", items=items),
        "projected": {
            "volumes": [
                {"name": "v", "projected": {"sources": [{"secret": {"name": "regcred", "items": items}}]}}
            ]
        },
        "sub-path": mounted(key),
        "sub-folder": mounted("dir", items=both),
    }
    return [workload(team, f"{key}-{how}", pod) for how, pod in pods.items()]


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_workload_rolls_only_for_keys_that_it_reads(world, team, interrupted):
    world.set_secret({"other": "one"})
    world.sync(world.rule())
    world.api.add_all([*readers_of(team, "token"), *readers_of(team, "other")])
    world.set_secret({"other": "two"})
    rule = world.rule([team], **ON)
    if interrupted:
        assert world.sync(
            rule, kubeconfig=world.cluster.user(cluster_rules=[may("get update", "secrets")]).kubeconfig
        )["failed"]

    world.converge(rule)

    rolled = rolls(world.api, team)
    assert rolled == {name: int(not name.startswith("token-")) for name in rolled}


def test_the_keys_of_an_unfinished_restart_are_not_forgotten_at_the_next_change(world, team):
    world.api.add_all([*readers_of(team, "token"), *readers_of(team, "other")])
    rule = world.rule([team], **ON)
    world.set_secret({"token": "two"})
    assert world.sync(
        rule, kubeconfig=world.cluster.user(cluster_rules=[may("get update", "secrets")]).kubeconfig
    )["failed"]
    world.set_secret({"other": "two"})

    world.converge(rule)

    assert set(rolls(world.api, team).values()) == {1}
