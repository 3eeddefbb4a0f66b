import json
import re

import pytest

from integration.sync.controllers import BAD, GROUPS, Controllers, consumer, crd
from integration.sync.pem import TLS, pair
from integration.sync.workloads import rolls
from integration.sync.world import World, path
from testbed import faults
from testbed.fault_proxy import FaultProxy
from testbed.manifests import rule as may

pytestmark = pytest.mark.one_way
WAVES = {"waves": [1, "50%"], "timeout": 30}
ROLLBACK = {**WAVES, "on_failure": "rollback"}


class Fleet:
    """Four namespaces with a consumer each, and a first one without."""

    def __init__(self, world, controllers):
        self.world, self.controllers = world, controllers
        self.idle, *self.teams = sorted(world.namespace.many(5))
        world.add_secret()
        self.rule = world.rule(restart_consumers=True)
        self.sync(None)
        controllers.add(*map(consumer, self.teams))

    def sync(self, rollout, *rules, **options):
        return self.world.sync(
            *rules or [self.rule], sync_set=self.world.sync_set, rollout=rollout, **options
        )

    def values(self):
        return [self.world.text(team)["token"] for team in (*self.teams, self.idle)]

    def starts(self):
        return [(self.teams.index(team), value) for team, _name, value in self.controllers.started]

    def records(self):
        selector = f"reconcile.kube/rollout,reconcile.kube/sync-set={self.world.sync_set}"
        found = self.world.api.list("/api/v1/secrets", labelSelector=selector)
        return sorted(one["metadata"]["labels"]["reconcile.kube/rollout"] for one in found)


@pytest.fixture
def fleet(world):
    with Controllers(world.api, world.namespace.prefix) as controllers:
        yield Fleet(world, controllers)


def test_a_wave_is_untouched_until_the_one_before_is_ready(fleet, world):
    world.set_secret({"token": "two"})
    predicted = fleet.sync(ROLLBACK, check=True)
    seen = []

    def look_then_roll(_request):
        seen.append(fleet.values())
        fleet.controllers.step()

    fleet.controllers.frozen = True
    with FaultProxy(world.cluster) as proxy:
        proxy.inject(faults.first(look_then_roll), lambda request: "watch" in request.query)
        result = fleet.sync(ROLLBACK, kubeconfig=proxy.kubeconfig)

    assert sorted({values.count("two") for values in seen}) == [1, 3, 4]
    assert all(values == sorted(values, reverse=True) for values in seen)
    assert result["rollout"] == {
        "waves": [fleet.teams[:1], fleet.teams[1:3], fleet.teams[3:]],
        "completed": 3,
    }
    assert (predicted["changes"], predicted["rollout"]) == (result["changes"], result["rollout"])
    assert (fleet.values(), fleet.records()) == (["two"] * 5, [])
    with world.cluster.requests() as again:
        assert not fleet.sync(ROLLBACK)["changed"]
    assert again.writes == []


def test_a_bad_value_stops_at_the_first_wave_until_the_source_changes(fleet, world):
    world.set_secret({"token": BAD})
    result = fleet.sync(WAVES, diff=True)

    assert (result["reason"], fleet.values()) == ("RolloutFailed", [BAD, *["one"] * 4])
    assert f"Deployment {fleet.teams[0]}/app" in result["msg"] and "exited with code 3" in result["msg"]
    assert BAD not in json.dumps(result)
    with world.cluster.requests() as seen:
        again = fleet.sync(WAVES)
    assert (again["reason"], again["changed"], seen.writes) == ("RolloutFailed", False, [])
    info = world.info(fleet.rule, sync_set=world.sync_set, rollout=WAVES)
    assert (info["in_sync"], info["failed"]) == (False, False)
    assert [(one["namespace"], one["reason"]) for one in info["stuck"]] == [(fleet.teams[0], "CrashLooping")]

    # The crashed workload is still the canary, though it is not ready before this change.
    world.set_secret({"token": f"{BAD} too"})
    assert fleet.sync(WAVES)["failed"] and fleet.values()[1:] == ["one"] * 4
    world.set_secret({"token": "three"})
    assert not fleet.sync(WAVES)["failed"]
    assert (fleet.values(), fleet.records()) == (["three"] * 5, [])


@pytest.mark.parametrize("inline", [False, True])
def test_a_rollback_restores_the_wave_and_the_value_is_tried_again_only_by_force(fleet, world, inline):
    world.set_secret({"token": BAD})
    if inline:
        destination = {"namespaces": [world.teams], "name": "regcred"}
        fleet.rule.update(source={"data": {"token": BAD}}, destination=destination)
    world.api.patch(path(fleet.teams[0]), {"immutable": True})
    source = world.copy(world.source)

    result = fleet.sync(ROLLBACK)

    assert result["reason"] == "RolloutFailed" and "are rolled back" in result["msg"]
    assert (fleet.values(), fleet.starts()) == (["one"] * 5, [(0, BAD), (0, "one")])
    assert (world.copy(world.source), fleet.records()) == (source, ["failed"])
    assert "RolledBack" in [change.get("reason") for change in result["changes"]]
    with world.cluster.requests() as seen:
        again = fleet.sync(ROLLBACK)
    assert (seen.writes, again["reason"]) == ([], "RolloutFailed")

    namespace, name = re.search(r"`kubectl delete secret -n (\S+) (\S+)`", again["msg"]).groups()
    world.api.delete(path(namespace, name))
    assert fleet.sync(ROLLBACK)["changed"] and fleet.starts() == [(0, BAD), (0, "one")] * 2
    world.module("resource_sync", {"sync_set": world.sync_set, "state": "absent"})
    assert fleet.records() == []


def test_without_its_failed_namespace_a_value_is_tried_in_one_more_wave(fleet, world):
    world.set_secret({"token": BAD})
    fleet.sync(ROLLBACK)
    others = world.rule(fleet.teams[1:], restart_consumers=True)

    assert [fleet.sync(ROLLBACK, others)["reason"] for _ in range(2)] == ["RolloutFailed"] * 2
    assert (fleet.values(), fleet.starts()) == (["one"] * 5, [(0, BAD), (0, "one"), (1, BAD), (1, "one")])


def test_a_failure_in_a_later_wave_rolls_back_the_earlier_ones_and_blocks_no_other_rule(fleet, world):
    world.add_secret(name="second")
    second = world.rule(name="second", restart_consumers=True)
    fleet.sync(None, second)
    fleet.controllers.add(consumer(fleet.teams[2], "late", reads=["second"]))
    world.set_secret({"token": "two"})
    world.set_secret({"token": BAD}, "second")

    assert fleet.sync(ROLLBACK, fleet.rule, second)["rollout"]["completed"] == 1
    assert fleet.values() == ["one"] * 5 and world.text(fleet.teams[2], "second") == {"token": "one"}
    assert not fleet.sync(ROLLBACK, fleet.rule, second)["changed"]

    world.set_secret({"token": "three"})
    assert fleet.sync(ROLLBACK, fleet.rule, second)["reason"] == "RolloutFailed"
    assert fleet.values() == ["three"] * 5 and world.text(fleet.teams[2], "second") == {"token": "one"}


def test_a_run_without_rollout_writes_everything_and_leaves_no_old_value(fleet, world):
    world.set_secret({"token": BAD})
    fleet.sync(WAVES)
    assert fleet.records() == ["begun", "failed"]
    assert not fleet.sync(None)["failed"]
    assert (fleet.values(), fleet.records()) == ([BAD] * 5, [])


def test_a_workload_that_was_not_ready_is_named_and_one_that_opts_out_stays(fleet, world):
    broken = f"/apis/apps/v1/namespaces/{fleet.teams[0]}/deployments/app"
    fleet.controllers.frozen = True
    world.api.patch(f"{broken}/status", {"status": {"availableReplicas": 0, "readyReplicas": 0}})
    for team in fleet.teams[1:]:
        opt_out = {"metadata": {"annotations": {"reconcile.kube/restart": "False"}}}
        world.api.patch(f"/apis/apps/v1/namespaces/{team}/deployments/app", opt_out)
    before = rolls(world.api, fleet.teams[1])
    world.set_secret({"token": "two"})

    result = fleet.sync(WAVES)

    assert not result["failed"] and f"Deployment {fleet.teams[0]}/app" in result["warnings"][0]
    assert (fleet.values(), rolls(world.api, fleet.teams[1])) == (["two"] * 5, before)


def test_a_namespace_that_cannot_show_a_bad_value_is_not_the_first_wave(fleet, world):
    asleep, broken = (f"/apis/apps/v1/namespaces/{team}/deployments/app" for team in fleet.teams[:2])
    world.api.patch(asleep, {"spec": {"replicas": 0}})
    fleet.controllers.step()
    world.api.patch(f"{broken}/status", {"status": {"availableReplicas": 0, "readyReplicas": 0}})
    world.set_secret({"token": BAD})

    assert fleet.sync({"waves": [1]})["reason"] == "RolloutFailed"
    assert fleet.values() == ["one", "one", BAD, "one", "one"]

    world.set_secret({"token": "two"})
    predicted, result = (fleet.sync({"waves": [1]}, check=check) for check in (True, False))
    assert (predicted["changes"], predicted["rollout"]) == (result["changes"], result["rollout"])
    assert (result["failed"], fleet.values(), fleet.records()) == (False, ["two"] * 5, [])


def test_a_wave_that_never_gets_ready_times_out(fleet, world):
    fleet.controllers.frozen = True
    world.set_secret({"token": "two"})
    result = fleet.sync({"waves": ["1"], "timeout": 1})
    assert "not ready after 1 s" in result["msg"] and fleet.values() == ["two", *["one"] * 4]


def test_a_source_that_changes_during_a_wave_does_not_skip_the_first(fleet, world):
    world.set_secret({"token": "two"})
    with FaultProxy(world.cluster) as proxy:
        change = faults.first(lambda _request: world.set_secret({"token": BAD}))
        proxy.inject(change, lambda request: request.resource == "deployments" and request.is_write, times=1)
        assert fleet.sync(ROLLBACK, kubeconfig=proxy.kubeconfig)["reason"] == "RolloutFailed"
    assert (fleet.values(), fleet.starts()) == (["one"] * 5, [(0, "two"), (0, BAD), (0, "one")])


def test_a_rollback_never_writes_to_a_source(fleet, world):
    relay, onward = fleet.teams[0], world.namespace("onward")
    rules = fleet.rule, {**world.rule([onward]), "source": {"namespace": relay, "name": "regcred"}}
    world.set_secret({"token": BAD})
    result = fleet.sync(ROLLBACK, *rules)
    assert "not rolled back" in result["msg"] and fleet.values() == [BAD, *["one"] * 4]
    assert not fleet.sync(ROLLBACK, *rules)["changed"]


def test_a_renamed_copy_is_pruned_only_after_its_successor_is_rolled_out(fleet, world):
    renamed = world.rule(restart_consumers=True, to={"name": "next"})
    fleet.controllers.add(consumer(fleet.teams[0], "early", reads=["next"]))
    world.set_secret({"token": BAD})

    assert fleet.sync(ROLLBACK, renamed, prune=True)["reason"] == "RolloutFailed"
    assert fleet.values() == ["one"] * 5 and world.copy(fleet.teams[0], "next") is None
    assert fleet.starts() == [(0, BAD), (0, "")]

    world.set_secret({"token": "two"})
    predicted, result = (fleet.sync(ROLLBACK, renamed, prune=True, check=check) for check in (True, False))
    assert predicted["changes"] == result["changes"] and result["summary"]["deleted"] == 5
    assert (world.text(fleet.idle, "next"), fleet.records()) == ({"token": "two"}, [])


def test_nothing_is_written_while_the_consumers_cannot_be_listed(fleet, world):
    world.set_secret({"token": "two"})
    with FaultProxy(world.cluster) as proxy:
        proxy.inject(faults.refuse(403), lambda request: request.resource == "statefulsets")
        assert fleet.sync(WAVES, kubeconfig=proxy.kubeconfig)["reason"] == "Forbidden"
    assert fleet.values() == ["one"] * 5


def test_roles_without_watch_or_pods_are_enough(fleet, world):
    rights = [
        may("get list create update patch delete", "secrets"),
        may("get list patch", "deployments statefulsets daemonsets", "apps"),
    ]
    user = world.cluster.user(roles=dict.fromkeys([world.source, *fleet.teams], rights))
    world.set_secret({"token": "two"})
    result = fleet.sync({}, world.rule(fleet.teams, restart_consumers=True), kubeconfig=user.kubeconfig)
    assert not result["failed"] and sorted(fleet.starts()) == [(index, "two") for index in range(4)]


def test_waves_follow_the_order_of_clusters_and_stop_while_one_is_unread(fleet, world, spare_clusters):
    other = spare_clusters(2)[1]
    (far,) = world.namespace.on(other).many(1)
    rule = world.rule(restart_consumers=True, to={"clusters": ["a", "z"]})
    with FaultProxy(other) as proxy, Controllers(other.api, world.namespace.prefix) as controllers:
        clusters = [
            {"name": "z", "kubeconfig": proxy.kubeconfig},
            {"name": "a", "kubeconfig": world.cluster.kubeconfig},
        ]
        rule["source"]["cluster"] = "a"
        fleet.sync(None, rule, clusters=clusters)
        controllers.add(consumer(far))
        world.set_secret({"token": BAD})
        assert fleet.sync(WAVES, rule, clusters=clusters)["rollout"]["waves"][0] == [f"z/{far}"]
        proxy.inject(faults.refuse(503, retry_after=3600))
        assert fleet.sync(WAVES, rule, clusters=clusters)["failed"]
    assert fleet.values() == ["one"] * 5


def test_every_kind_is_rolled_and_awaited_with_one_watch(fresh_cluster, namespace, module):
    cluster = fresh_cluster()
    for kind in ("Rollout", "DeploymentConfig"):
        cluster.api.install_crd(crd(kind))
    world = World(cluster, namespace.on(cluster), module)
    teams, options = world.namespace.many(20), {"kubeconfig": cluster.kubeconfig, "rollout": {"timeout": 60}}
    world.add_secret()
    rule = world.rule(restart_consumers=True)
    world.sync(rule, **options)
    by_reference = {**consumer(teams[0], "by-reference", "Rollout"), "spec": {"workloadRef": {"name": "x"}}}
    with Controllers(cluster.api, namespace.prefix, GROUPS) as controllers, FaultProxy(cluster) as proxy:
        controllers.add(*(consumer(team, kind.lower(), kind) for kind in GROUPS for team in teams[:3]))
        world.set_secret({"token": "two"})
        result = world.sync(rule, **{**options, "kubeconfig": proxy.kubeconfig})
        assert not result["failed"] and "warnings" not in result, result
        assert sorted(controllers.started) == sorted(
            (team, kind.lower(), "two") for kind in GROUPS for team in teams[:3]
        )
        assert len({request.path for request in proxy.log if "watch" in request.query}) <= len(GROUPS)

    cluster.api.add(by_reference)
    world.set_secret({"token": "three"})
    user = cluster.user(cluster_rules=[may("*", "secrets namespaces"), may("*", "*", "apps")])
    result = world.sync(rule, kubeconfig=user.kubeconfig)
    assert not result["failed"] and "deploymentconfigs, rollouts" in result["warnings"][0]
    world.set_secret({"token": "four"})
    assert not world.sync(rule, kubeconfig=cluster.kubeconfig)["failed"]


def test_a_rollout_with_a_workload_ref_is_awaited_in_place_of_its_deployment(
    fresh_cluster, namespace, module
):
    cluster = fresh_cluster()
    cluster.api.install_crd(crd("Rollout"))
    world = World(cluster, namespace.on(cluster), module)
    first, second, opted_out = teams = sorted(world.namespace.many(3))
    world.add_secret()
    rule = world.rule(restart_consumers=True)
    options = {"kubeconfig": cluster.kubeconfig, "rollout": {"waves": [1], "timeout": 60}}
    world.sync(rule, **options)
    spec = {"workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "template"}}
    rollouts = [{**consumer(team, kind="Rollout"), "spec": spec} for team in teams]
    rollouts[2]["metadata"]["annotations"] = {"reconcile.kube/restart": "false"}
    cluster.api.add_all([consumer(team, "template", replicas=0) for team in teams])
    with Controllers(cluster.api, namespace.prefix, ["Rollout"]) as controllers:
        controllers.add(*rollouts)
        # Until its controller acts, the Rollout is Healthy with its old pods.
        controllers.frozen = True
        world.set_secret({"token": "two"})
        late = world.sync(rule, **{**options, "rollout": {"waves": [1], "timeout": 1}})
        assert f"Rollout {first}/app" in late["msg"] and "not seen the change of its" in late["msg"]

        controllers.frozen = False
        world.set_secret({"token": BAD})
        result = world.sync(rule, **options)
        assert f"Rollout {first}/app" in result["msg"] and "exited with code 3" in result["msg"]
        assert world.text(second) == {"token": "one"}
        stuck = world.info(rule, **options)["stuck"]
        assert [(one["kind"], one["namespace"]) for one in stuck] == [("Rollout", first)]

        world.set_secret({"token": "three"})
        result = world.sync(rule, **options)
        assert (result["failed"], result["rollout"]["waves"]) == (False, [[first], [second]])
        assert controllers.started[-2:] == [(first, "app", "three"), (second, "app", "three")]
        assert [one["message"] for one in result["changes"] if one["kind"] != "Secret"] == [
            f"Restarted Rollout {team}/app for Secret regcred." for team in (first, second)
        ]
        assert rolls(cluster.api, opted_out) == {"template": 0}

        # A new copy rolls only what has ready pods, and the Deployment has none.
        cluster.api.delete(path(second))
        world.set_secret({"token": "four"})
        assert not world.sync(rule, **options)["failed"]
        assert controllers.started[-1] == (second, "app", "four")


def test_the_audit_reports_a_stuck_consumer_and_an_expiring_certificate(fleet, world, playbook):
    world.add_secret(pair("shop", days=9), "tls", type=TLS)
    world.set_secret({"token": BAD})
    world.add_secret({"ca.crt": "no PEM"}, "ca")
    rules = [fleet.rule, world.rule(name="tls"), world.rule(name="ca")]
    fleet.sync(None, *rules)
    fleet.controllers.step()

    run = playbook(
        "reconcile.kube.audit", vars={"resource_sync_rules": rules, "resource_sync_sync_set": world.sync_set}
    )

    assert run.rc != 0 and "Audit failed: 4 unhealthy." in run.output, run
    assert "is not usable: ca.crt holds no PEM certificate" in " ".join(run.output.split())
    assert "CN=shop" in run.output and "exited with code 3" in run.output and BAD not in run.output
