"""How many requests a run costs, and what they ask for."""

import pytest

from integration.sync.world import counts
from testbed.manifests import secret

pytestmark = pytest.mark.one_way


def lists_of_secrets(seen):
    return [request.uri for request in seen.all if (request.verb, request.resource) == ("list", "secrets")]


def test_one_copy_needs_no_list(world):
    (team,) = world.namespace.many(1)
    world.add_secret()

    with world.cluster.requests() as seen:
        world.sync(world.rule([team]))

    # The namespace, the copy, and the source before the write and after it.
    assert sorted(request.verb for request in seen.all) == ["create", *["get"] * 4]
    with world.cluster.requests() as seen:
        world.sync(world.rule([team]))
    assert [request.verb for request in seen.all] == ["get"] * 3


@pytest.mark.parametrize("prune", [False, True])
def test_requests_do_not_grow_with_namespaces_and_no_list_of_secrets_is_unfiltered(world, prune):
    teams = world.namespace.many(100)
    world.add_secret()
    with world.cluster.requests() as first:
        world.prune(world.rule(), prune=prune)
    with world.cluster.requests() as second:
        assert counts(world.prune(world.rule(), prune=prune)) == {"unchanged": len(teams)}

    assert len(first.all) <= len(teams) + 10
    assert len(second.all) <= 6
    assert lists_of_secrets(second)
    assert all(
        "labelSelector=" in uri or "fieldSelector=" in uri
        for uri in lists_of_secrets(first) + lists_of_secrets(second)
    )


def test_200_rules_do_not_cost_200_lists(world):
    world.namespace.many(2)
    names = [f"secret-{number}" for number in range(200)]
    world.api.add_all(secret(world.source, name, {"token": name}) for name in names)
    rules = [world.rule(name=name) for name in names]

    for outcome in ("created", "unchanged"):
        with world.cluster.requests() as seen:
            assert counts(world.sync(*rules, sync_set=world.sync_set)) == {outcome: 400}
        assert len([request for request in seen.all if request.verb == "list"]) <= 4
        source_reads = [
            request
            for request in seen.all
            if (request.resource, request.namespace) == ("secrets", world.source)
        ]
        # Before the writes and after them. The first four are also read ahead of the copies.
        assert len(source_reads) == (404 if outcome == "created" else 200)


def test_large_copies_arrive_in_small_pages(world):
    teams = world.namespace.many(34)
    world.add_secret({"blob": b"x" * 500_000}, "large")
    world.sync(world.rule(name="large"))

    with world.cluster.requests() as seen:
        assert counts(world.sync(world.rule(name="large"))) == {"unchanged": len(teams)}

    assert len(lists_of_secrets(seen)) == 3
    world.api.delete_all(f"/api/v1/namespaces/{team}/secrets/large" for team in teams)
