"""How few rights are enough, and what is said when one is missing."""

import pytest

from integration.sync.world import counts, outcomes
from testbed.manifests import rule as may

WRITE = [may("get list create update delete", "secrets")]
READ = [may("get", "secrets")]


@pytest.mark.core
@pytest.mark.parametrize("count", [2, 40])
def test_a_role_in_just_the_source_and_destination_namespaces_is_enough(world, count):
    teams = world.namespace.many(count)
    world.add_secret()
    user = world.cluster.user(
        roles={world.source: READ, **dict.fromkeys(teams, (may("get create update", "secrets"),))}
    )

    assert counts(world.converge(world.rule(teams), kubeconfig=user.kubeconfig)) == {"created": count}


def test_plain_allowed_namespaces_give_patterns_and_pruning_without_a_cluster_wide_request(world):
    kept, dropped = world.namespace.many(2)
    world.add_secret()
    user = world.cluster.user(roles={world.source: READ, kept: WRITE, dropped: WRITE})
    options = {"kubeconfig": user.kubeconfig, "allowed_namespaces": [world.source, kept, dropped]}
    assert counts(world.prune(world.rule(), **options)) == {"created": 2}

    with world.cluster.requests(user.name) as seen:
        result = world.prune(world.rule([kept]), **options)

    assert (outcomes(result), result["failed"]) == ({dropped: "deleted"}, False)
    assert seen.all
    assert all(request.namespace for request in seen.all)


def test_pruning_with_roles_alone_looks_in_the_rules_namespaces(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.add_secret(name="retired")
    user = world.cluster.user(roles={world.source: READ, team: WRITE})
    world.prune(world.rule([team]), world.rule([team], "retired"), kubeconfig=user.kubeconfig)

    assert counts(world.prune(world.rule([team]), kubeconfig=user.kubeconfig)) == {
        "deleted": 1,
        "unchanged": 1,
    }
    removal = world.module(
        "resource_sync", {"state": "absent", "sync_set": world.sync_set, "kubeconfig": user.kubeconfig}
    )
    assert removal["failed"]
    assert "allowed_namespaces" in removal["msg"]


def test_a_403_names_the_missing_right_and_the_others_go_on(world):
    allowed, denied = world.namespace.many(2)
    world.add_secret({"namespace": denied, "verb": "create"})
    user = world.cluster.user(roles={world.source: READ, allowed: WRITE, denied: READ})

    result = world.sync(world.rule([allowed, denied]), kubeconfig=user.kubeconfig)

    assert outcomes(result) == {allowed: "created", denied: "Forbidden"}
    right = f'cannot create resource "secrets" in API group "" in the namespace "{denied}"'
    assert result["msg"] == f'Secret {denied}/regcred: Forbidden: User "{user.name}" {right}.'


def test_a_pattern_without_the_right_to_list_namespaces_fails_alone_and_prunes_nothing(world):
    team, named = world.namespace("team-a"), world.namespace("named")
    world.add_secret()
    world.prune(world.rule())
    user = world.cluster.user(cluster_rules=WRITE)

    result = world.prune(world.rule(), world.rule([named], to={"name": "other"}), kubeconfig=user.kubeconfig)

    assert result["msg"].startswith("rules[0] cannot select namespaces.")
    assert 'cannot list resource "namespaces"' in result["msg"]
    assert outcomes(result) == {named: "created", team: "PruneHeld"}


def test_a_source_that_cannot_be_read_is_not_a_missing_one(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.add_secret(name="retired")
    world.prune(world.rule([team]), world.rule([team], "retired"))
    user = world.cluster.user(roles={team: WRITE})

    with world.cluster.requests(user.name) as seen:
        result = world.prune(world.rule([team]), on_missing_source="delete", kubeconfig=user.kubeconfig)

    assert (result["failed"], seen.writes) == (True, [])


def test_removing_a_set_fails_where_its_copies_cannot_be_looked_for(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.prune(world.rule())
    user = world.cluster.user(roles={world.source: READ, team: WRITE})

    result = world.sync(world.rule(), state="absent", sync_set=world.sync_set, kubeconfig=user.kubeconfig)

    assert result["failed"]
    assert result["msg"].startswith("rules[0] cannot select namespaces.")
