"""Copies that a mutating admission webhook changes."""

import base64
import itertools
import json

import pytest

from integration.sync.workloads import container, from_secret, rolls, workload
from integration.sync.world import MANAGED_BY, counts, path
from testbed.webhooks import mutating

pytestmark = pytest.mark.one_way
STAMPS = itertools.count()


def change(obj, key, function):
    data = obj.setdefault("data", {})
    data[key] = base64.b64encode(function(base64.b64decode(data.get(key, "")).decode()).encode()).decode()


def rewrite_metadata(obj):
    obj["metadata"]["labels"].pop("tier", None)
    obj["metadata"]["annotations"]["note"] += "!"
    obj["metadata"]["annotations"]["seen"] = str(next(STAMPS))


# Each webhook, and what it makes of the token "one".
WEBHOOKS = {
    "changes a key": (lambda obj: change(obj, "token", str.upper), "ONE"),
    "adds a key": (lambda obj: change(obj, "added", lambda _: "x"), "one"),
    "removes a key": (lambda obj: obj["data"].pop("spare", None), "one"),
    "appends on every write": (lambda obj: change(obj, "token", lambda text: text + "!"), "one!"),
    "stamps a key": (lambda obj: change(obj, "stamp", lambda _: str(next(STAMPS))), "one"),
    "salts a key": (lambda obj: change(obj, "token", lambda text: f"{text} {next(STAMPS)}"), "one"),
    "rewrites metadata": (rewrite_metadata, "one"),
}


@pytest.fixture
def team(world):
    (name,) = world.namespace.many(1)
    world.add_secret({"token": "one", "spare": "x"})
    world.api.add(workload(name, "app", from_secret("regcred")))
    return name


def settle(world, rule):
    """Runs the rule, and checks that nothing is left to do for a second run or to report for a reader."""
    result = world.sync(rule, sync_set=world.sync_set)
    assert not result["failed"], result
    with world.cluster.requests() as seen:
        assert counts(world.sync(rule, sync_set=world.sync_set)) == {"unchanged": 1}
    assert (seen.writes, len(seen.all)) == ([], 3)
    assert world.info(rule, sync_set=world.sync_set)["in_sync"]
    assert world.info(sync_set=world.sync_set)["in_sync"]
    return result


@pytest.mark.parametrize("webhook", WEBHOOKS)
def test_a_copy_settles_and_is_still_repaired_and_rotated(world, team, webhook):
    mutate, token = WEBHOOKS[webhook]
    rule = world.rule(restart_consumers=True, labels={"tier": "web"}, annotations={"note": "ours"})

    with mutating(world.cluster, [team], mutate, ["secrets"]):
        assert counts(settle(world, rule)) == {"created": 1}
        assert (world.text(team)["token"].split()[0], rolls(world.api, team)) == (token, {"app": 0})

        world.api.patch(path(team), {"stringData": {"token": "edited"}})
        assert not world.info(sync_set=world.sync_set)["in_sync"]
        settle(world, rule)
        assert (world.text(team)["token"].split()[0], rolls(world.api, team)) == (token, {"app": 1})

        world.set_secret({"token": "one-two"})
        assert counts(settle(world, rule)) == {"updated": 2}
        assert ("two" in world.text(team)["token"].lower(), rolls(world.api, team)) == (True, {"app": 2})
        assert world.text(team)["token"].count("!") == token.count("!")

        settle(world, {**rule, "labels": {"tier": "db"}})
        assert rolls(world.api, team) == {"app": 2}


def test_every_kind_of_hand_edit_is_repaired(world, team):
    rule = world.rule(labels={"tier": "web"})
    applied = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "regcred"},
        "stringData": {"token": "edited"},
    }
    edits = [
        lambda: world.api.patch(path(team), {"stringData": {"extra": "x"}}),
        lambda: world.api.patch(path(team), {"data": {"spare": None}}),
        lambda: world.api.patch(path(team), {"metadata": {"labels": {"tier": "db"}}}),
        lambda: world.api.patch(path(team), {"metadata": {"labels": {"tier": None}}}),
        lambda: world.api.request(
            "PATCH", path(team), applied, "application/apply-patch+yaml", fieldManager="person"
        ),
        lambda: world.api.patch(
            path(team), {"metadata": {"managedFields": [{}]}, "stringData": {"spare": "edited"}}
        ),
    ]

    with mutating(world.cluster, [team], WEBHOOKS["changes a key"][0], ["secrets"]):
        settle(world, rule)
        for edit in edits:
            edit()
            assert settle(world, rule)["changed"]
            assert (world.text(team), world.copy(team)["metadata"]["labels"]["tier"]) == (
                {"token": "ONE", "spare": "x"},
                "web",
            )


def test_a_copy_from_before_the_webhooks_change_was_recorded_rolls_nothing(world, team):
    rule = world.rule(restart_consumers=True)
    world.sync(rule, sync_set=world.sync_set)

    with mutating(world.cluster, [team], WEBHOOKS["changes a key"][0], ["secrets"]):
        world.api.patch(path(team), {"metadata": {"labels": {"touched": "yes"}}})
        settle(world, rule)

    assert (world.text(team)["token"], rolls(world.api, team)) == ("ONE", {"app": 0})


@pytest.mark.parametrize("immutable", [False, True])
def test_a_change_made_at_creation_only_stays(world, team, immutable):
    def on_creation(obj):
        if "resourceVersion" not in obj["metadata"]:
            change(obj, "token", str.upper)
            obj["immutable"] = immutable

    with mutating(world.cluster, [team], on_creation, ["secrets"]):
        settle(world, world.rule())

    assert world.text(team)["token"] == "ONE"


def test_a_chain_behind_a_webhook_settles_in_one_run(world, team):
    last = world.namespace("last")
    rules = [world.rule(), {**world.rule([last]), "source": {"namespace": team, "name": "regcred"}}]

    with mutating(world.cluster, [team, last], WEBHOOKS["appends on every write"][0], ["secrets"]):
        assert counts(world.sync(*rules)) == {"created": 2}
        assert not world.sync(*rules)["changed"]

    assert world.text(last)["token"] == "one!!"


def test_the_record_does_not_follow_from_the_value(world, team):
    world.add_secret({"token": "one", "spare": "x"}, "twin")

    with mutating(world.cluster, [team], WEBHOOKS["changes a key"][0], ["secrets"]):
        result = world.sync(world.rule(), world.rule(name="twin"), diff=True)

    first, twin = (
        world.copy(team, name)["metadata"]["annotations"]["reconcile.kube/admitted"]
        for name in ("regcred", "twin")
    )
    assert set(first.split(",")).isdisjoint(twin.split(","))
    assert first.split(",")[0] not in json.dumps(result)


def test_a_workload_that_reads_only_a_derived_key_rolls_with_it(world, team):
    def derive(obj):
        obj["data"]["derived"] = obj["data"]["token"]

    variable = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "regcred", "key": "derived"}}}
    world.api.delete(f"/apis/apps/v1/namespaces/{team}/deployments/app")
    world.api.add(workload(team, "reader", {"containers": [container(env=[variable])]}))
    rule = world.rule(restart_consumers=True)

    with mutating(world.cluster, [team], derive, ["secrets"]):
        settle(world, rule)
        for key in ("spare", "token"):
            world.set_secret({key: "two"})
            settle(world, rule)
            assert rolls(world.api, team) == {"reader": int(key == "token")}


def test_a_config_map_settles_and_check_mode_agrees(world, team):
    world.add_configmap({"registry": "public"})
    rule = world.rule(kind="ConfigMap")

    with mutating(world.cluster, [team], lambda obj: obj["data"].update(registry="mirror"), ["configmaps"]):
        world.converge(rule)
        assert not world.sync(rule, check=True)["changed"]

    assert world.copy(team, kind="ConfigMap")["data"] == {"registry": "mirror"}


def test_a_webhook_that_takes_our_label_is_named_at_once(world, team):
    with mutating(
        world.cluster,
        [team],
        lambda obj: obj["metadata"]["labels"].update({MANAGED_BY: "policy"}),
        ["secrets"],
    ):
        result = world.sync(world.rule())

    assert (result["failed"], result["changed"]) == (True, True)
    assert f"WebhookConflict: It was written, but a webhook changed {MANAGED_BY}." in result["msg"]


@pytest.mark.parametrize("webhook", ["appends on every write", "salts a key"])
def test_an_immutable_copy_is_rotated_and_relabelled(world, team, webhook):
    rule = world.rule(restart_consumers=True)
    world.sync(rule, sync_set=world.sync_set)
    world.api.patch(path(team), {"immutable": True})

    with mutating(world.cluster, [team], WEBHOOKS[webhook][0], ["secrets"]):
        for count, token in enumerate(["two", "three"], 1):
            world.set_secret({"token": token})
            settle(world, rule)
            assert (world.text(team)["token"].startswith(token), rolls(world.api, team)) == (
                True,
                {"app": count},
            )
        settle(world, {**rule, "labels": {"tier": "db"}})

    assert (world.copy(team)["immutable"], rolls(world.api, team)) == (True, {"app": 2})
