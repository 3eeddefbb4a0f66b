"""A run is held up while the source changes and a second run finishes. No copy may get the older value."""

import base64
import json

import pytest

from integration.sync.workloads import from_secret, rolls, workload
from integration.sync.world import counts, path, without_marks
from testbed import faults
from testbed.fault_proxy import FaultProxy
from testbed.manifests import secret

pytestmark = pytest.mark.one_way


def held_up(
    world,
    rules,
    when,
    meanwhile,
    cluster=None,
    connect=lambda proxy: {"kubeconfig": proxy.kubeconfig},
    **options,
):
    """The result of a run that waits for `meanwhile` at the request `when`, and the tokens it then stored."""
    with FaultProxy(cluster or world.cluster) as proxy:
        proxy.inject(faults.first(lambda _request: meanwhile()), when=when, times=1)
        result = world.sync(*rules, **connect(proxy), **options)
    held = next(index for index, request in enumerate(proxy.log) if request.faults)
    writes = [request for request in proxy.log[held:] if request.landed and request.method in ("PUT", "POST")]
    return result, [
        base64.b64decode(json.loads(request.body)["data"]["token"]).decode() for request in writes
    ]


def at(method, namespace):
    def when(request):
        return (request.method, request.namespace, request.resource) == (
            method,
            namespace,
            "secrets",
        ) and not request.query

    return when


def rotation(world, *rules, **options):
    def rotate():
        world.set_secret({"token": "new"})
        assert not world.sync(*rules, **options)["failed"]

    return rotate


@pytest.mark.parametrize(
    ("copy", "method"),
    [
        ("stale", "GET"),
        ("stale", "PUT"),
        ("missing", "GET"),
        ("missing", "POST"),
        *(("immutable", method) for method in ("GET", "DELETE", "POST")),
    ],
)
def test_a_rotated_value_is_not_put_back(world, copy, method):
    (team,) = world.namespace.many(1)
    world.add_secret()
    rule = world.rule()
    if copy != "missing":
        world.sync(rule)
        world.api.patch(path(team), {"immutable": copy == "immutable"})
    world.set_secret({"token": "revoked"})

    result, stored = held_up(world, [rule], at(method, team), rotation(world, rule))

    # The other run's copy has to be made immutable again.
    expected = ["new"] if (copy, method) == ("immutable", "POST") else []
    assert (result["failed"], stored, world.text(team)) == (False, expected, {"token": "new"})


def test_no_workload_rolls_for_the_run_that_was_overtaken(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    rule = world.rule(restart_consumers=True)
    world.sync(rule)
    world.api.add(workload(team, "app", from_secret("regcred")))

    result, _ = held_up(world, [rule], at("GET", team), rotation(world, rule))

    assert (counts(result), rolls(world.api, team)) == ({"unchanged": 1}, {"app": 1})


@pytest.mark.parametrize(("link", "method"), [("middle", "PUT"), ("last", "GET"), ("last", "PUT")])
def test_a_chain_does_not_go_back(world, link, method):
    links = {name: world.namespace(name) for name in ("middle", "last")}
    world.add_secret()
    rules = [
        world.rule([links["middle"]]),
        {**world.rule([links["last"]]), "source": {"namespace": links["middle"], "name": "regcred"}},
    ]
    world.sync(*rules)
    world.set_secret({"token": "revoked"})

    result, stored = held_up(world, rules, at(method, links[link]), rotation(world, *rules))

    assert (result["failed"], stored, world.text(links["last"])) == (False, [], {"token": "new"})


def test_one_of_many_sources_does_not_go_back(world):
    (team,) = world.namespace.many(1)
    names = [*(f"other-{number}" for number in range(8)), "regcred"]
    for name in names:
        world.add_secret(name=name)
    rules = [world.rule(name=name) for name in names]
    world.sync(*rules)

    _, stored = held_up(world, rules, lambda request: request.path == path(team), rotation(world, *rules))

    assert (stored, world.text(team)) == ([], {"token": "new"})


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_copy_in_another_cluster_does_not_go_back(world, spare_clusters, method):
    edge = spare_clusters(2)[1]
    team = world.namespace.on(edge)("team-a")
    world.add_secret()
    rule = world.rule([team], to={"clusters": ["edge"]})
    rule["source"]["cluster"] = "hub"

    def connect(target):
        return {
            "clusters": [
                {"name": "hub", "kubeconfig": world.cluster.kubeconfig},
                {"name": "edge", "kubeconfig": target.kubeconfig},
            ]
        }

    world.sync(rule, **connect(edge))
    world.set_secret({"token": "revoked"})

    result, stored = held_up(
        world, [rule], at(method, team), rotation(world, rule, **connect(edge)), edge, connect
    )

    assert (result["failed"], stored) == (False, [])


@pytest.mark.parametrize(("method", "overtaken"), [("GET", True), ("DELETE", True), ("DELETE", False)])
def test_a_source_that_came_back_keeps_its_copy(world, method, overtaken):
    (team,) = world.namespace.many(1)
    world.add_secret()
    rule = world.rule(on_missing_source="delete")
    world.sync(rule)
    world.api.delete(path(world.source))

    def bring_back():
        world.add_secret({"token": "new"})
        if overtaken:
            world.sync(rule)

    result, _ = held_up(world, [rule], at(method, team), bring_back)

    assert (world.text(team), result["changed"]) == ({"token": "new"}, not overtaken)


@pytest.mark.parametrize("method", ["GET", "PUT", "POST"])
def test_a_deleted_source_does_not_come_back_as_a_copy(world, method):
    (team,) = world.namespace.many(1)
    world.add_secret()
    rule = world.rule(on_missing_source="delete")
    if method != "POST":
        world.sync(rule)
    world.set_secret({"token": "revoked"})

    def revoke():
        world.api.delete(path(world.source))
        world.sync(rule)

    _, stored = held_up(world, [rule], at(method, team), revoke)

    # Nothing can guard a create, so that one is made and then taken back.
    assert (world.copy(team), stored) == (None, ["revoked"] if method == "POST" else [])


def test_a_rotation_that_is_undone_during_the_write_is_undone_in_the_copy(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.sync(world.rule())
    world.set_secret({"token": "mistake"})

    result, _ = held_up(world, [world.rule()], at("PUT", team), lambda: world.set_secret({"token": "one"}))

    assert (counts(result), world.text(team)) == ({"updated": 1}, {"token": "one"})


def test_nothing_is_written_when_the_source_cannot_be_read_again(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.sync(world.rule())
    world.set_secret({"token": "two"})

    with FaultProxy(world.cluster) as proxy:
        proxy.inject(
            faults.refuse(403),
            when=lambda request: at("GET", world.source)(request) and any(map(at("GET", team), proxy.log)),
        )
        result = world.sync(world.rule(), kubeconfig=proxy.kubeconfig)

    assert (result["failed"], world.text(team)) == (True, {"token": "one"})


@pytest.mark.parametrize("others", [0, 40])
def test_a_create_that_follows_a_newer_copys_deletion_is_corrected_in_the_same_run(world, others):
    (team,) = world.namespace.many(1)
    elsewhere, names = world.namespace("elsewhere"), [f"other-{number}" for number in range(others)]
    world.api.add_all(secret(world.source, name, {"token": name}) for name in names)
    rules = [*(world.rule([elsewhere], name) for name in names), world.rule()]
    world.add_secret({"token": "revoked"})

    def come_and_go():
        rotation(world, world.rule())()
        world.api.delete(path(team))

    result, _ = held_up(world, rules, at("POST", team), come_and_go)

    assert (counts(result), world.text(team)) == ({"created": 1 + others}, {"token": "new"})


def test_a_copy_that_another_run_creates_during_a_recreation_gets_back_what_others_had_put_on_it(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    rule = world.rule()
    world.sync(world.rule(labels={"dropped": "yes"}))
    theirs = {"labels": {"backup": "yes"}, "annotations": {"note": "theirs"}}
    world.api.patch(path(team), {"immutable": True, "metadata": theirs})
    world.set_secret({"token": "revoked"})

    result, _ = held_up(world, [rule], at("POST", team), rotation(world, rule))

    copy = world.copy(team)
    assert (result["failed"], copy.get("immutable"), world.text(team)) == (False, True, {"token": "new"})
    assert {part: without_marks(copy["metadata"][part]) for part in theirs} == theirs
