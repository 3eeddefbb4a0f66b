import pytest

from integration.sync.world import counts, path
from testbed.manifests import rule as may
from testbed.manifests import secret


def states(result, key="secrets"):
    return {
        (entry["destination"]["namespace"], entry["destination"]["name"]): entry["state"]
        for entry in result[key]
    }


@pytest.fixture
def damaged(world):
    """Rules whose copies are in every state, and those states."""
    synced, drifted, missing, conflict, orphaned = world.namespace.many(5)
    world.add_secret({"token": "one", "private": "x"})
    world.add_secret(name="gone")
    keys = {"include_keys": ["token"], "rename_keys": {"token": "auth"}}
    world.prune(world.rule([synced, drifted, orphaned], **keys), world.rule([synced], "gone"))
    world.set_secret({"auth": "edited"}, namespace=drifted)
    world.api.add(secret(conflict, "regcred", {}))
    world.api.delete(path(world.source, "gone"))
    expected = {
        (synced, "gone"): "source_missing",
        (synced, "regcred"): "synced",
        (drifted, "regcred"): "drifted",
    }
    expected |= {
        (missing, "regcred"): "missing",
        (conflict, "regcred"): "conflict",
        (orphaned, "regcred"): "orphaned",
    }
    return [world.rule([synced, drifted, missing, conflict], **keys), world.rule([synced], "gone")], expected


def test_every_state_is_found_with_read_only_rights(world, damaged):
    rules, expected = damaged
    reader = world.cluster.user(cluster_rules=[may("get list", "secrets configmaps namespaces")])

    result = world.info(*rules, sync_set=world.sync_set, kubeconfig=reader.kubeconfig)

    assert list(states(result).items()) == list(expected.items())
    assert (result["in_sync"], result["failed"], result["changed"], result["configs"]) == (
        False,
        False,
        False,
        [],
    )
    assert counts(result) == dict.fromkeys(expected.values(), 1)
    assert result["secrets"][2]["source"] == {"kind": "Secret", "namespace": world.source, "name": "regcred"}
    assert result["secrets"][2]["changed_keys"] == ["auth"]
    assert "orphaned" not in counts(world.info(*rules, sync_set=world.sync_set, prune=False))


def test_without_rules_each_copy_is_compared_with_the_source_and_keys_that_it_names(world, damaged):
    _rules, expected = damaged
    existing = {
        place: state.replace("orphaned", "synced")
        for place, state in expected.items()
        if state not in ("missing", "conflict")
    }

    assert states(world.info(sync_set=world.sync_set)) == existing
    assert states(world.info(allowed_namespaces=[f"{world.namespace.prefix}-*"])) == existing


def test_configmaps_are_listed_apart(world):
    (team,) = world.namespace.many(1)
    world.add_configmap({"a": "1"})
    world.sync(world.rule(kind="ConfigMap"))

    result = world.info(world.rule(kind="ConfigMap"))

    assert (result["in_sync"], result["secrets"], states(result, "configs")) == (
        True,
        [],
        {(team, "regcred"): "synced"},
    )


def test_a_missing_source_with_no_destination_is_not_in_sync(world):
    result = world.info(world.rule())

    assert (result["in_sync"], result["failed"]) == (False, False)


def test_a_failed_read_fails_the_task(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    user = world.cluster.user(roles={world.source: [may("get", "secrets")]})

    result = world.info(world.rule([team]), kubeconfig=user.kubeconfig)

    assert (result["failed"], result["in_sync"], states(result)) == (
        True,
        False,
        {(team, "regcred"): "unknown"},
    )


def test_an_unwanted_copy_that_waits_for_a_finalizer_is_orphaned(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.prune(world.rule())
    world.api.patch(path(team), {"metadata": {"finalizers": ["example.com/hold"]}})
    other = world.rule(name="other", state="absent")
    world.prune(other)

    assert counts(world.info(other, sync_set=world.sync_set)) == {"orphaned": 1}


def test_a_set_without_copies_is_not_in_sync_and_the_others_are_named(world):
    world.namespace.many(1)
    world.add_secret()
    world.prune(world.rule())

    result = world.info(sync_set=f"{world.sync_set}x")

    assert (result["in_sync"], result["failed"]) == (False, False)
    assert f"sync set {world.sync_set}x; check its name. The sets that exist: {world.sync_set}" in str(
        result["warnings"]
    )


def test_rules_that_compare_nothing_are_not_in_sync(world):
    world.namespace.many(1)
    world.add_secret()
    world.sync(world.rule())

    assert not world.info(world.rule(), world.rule([world.teams.replace("team", "taem")]))["in_sync"]
    assert not world.info(world.rule([]))["in_sync"]
    assert not world.module("resource_sync_info", {"rules": []})["in_sync"]
    assert world.info(world.rule(), world.rule([], to={"name": "other"}))["in_sync"]
