"""Three real API servers: the hub, which is the task's own connection, and the spokes east and west."""

import json
import socket
import threading
from itertools import product

import pytest

from integration.sync.workloads import from_secret, rolls, workload
from integration.sync.world import counts, outcomes, path
from testbed import faults
from testbed.fault_proxy import FaultProxy
from testbed.manifests import secret, secret_text
from testbed.processes import free_port, wait_for

pytestmark = pytest.mark.one_way


class Fleet:
    def __init__(self, world, east, west):
        self.world = world
        self.members = {"hub": world.cluster, "east": east, "west": west}
        self.entries = {
            name: {"name": name, "kubeconfig": member.kubeconfig} for name, member in self.members.items()
        }
        self.teams = {
            name: world.namespace.on(self.members[name]).many(count)
            for name, count in (("east", 2), ("west", 3))
        }
        world.add_secret()

    def rule(self, namespaces=None, clusters=("east", "west"), **options):
        rule = self.world.rule(namespaces, to={"clusters": list(clusters)}, **options)
        return {**rule, "source": {**rule["source"], "cluster": "hub"}}

    def options(self, **replaced):
        return {
            "clusters": [
                {"name": name, **replaced[name]} if name in replaced else entry
                for name, entry in self.entries.items()
            ]
        }

    def values(self, name):
        copies = (self.members[name].api.find(path(team)) for team in self.teams[name])
        return [copy and secret_text(copy)["token"] for copy in copies]


@pytest.fixture
def fleet(world, spare_clusters):
    return Fleet(world, *spare_clusters(3)[1:])


@pytest.fixture
def hanging_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield {"host": f"https://127.0.0.1:{listener.getsockname()[1]}", "request_timeout": 1}


def test_the_reads_of_the_source_do_not_grow_with_the_clusters(world, fleet):
    with world.cluster.requests() as on_hub:
        result = world.sync(fleet.rule(), **fleet.options())

    assert [(request.verb, request.name) for request in on_hub.all] == [("get", "regcred")] * 3
    assert [change["cluster"] for change in result["changes"]] == ["east"] * 2 + ["west"] * 3
    assert fleet.values("east") + fleet.values("west") == ["one"] * 5
    assert counts(world.sync(fleet.rule(), **fleet.options())) == {"unchanged": 5}


def test_the_clusters_are_read_and_written_at_the_same_time(world, fleet):
    """Each proxy holds its first list and its first write until the other has one too."""
    meetings = {"GET": threading.Barrier(2, timeout=20), "POST": threading.Barrier(2, timeout=20)}
    met = []

    def meet(request):
        meetings[request.method].wait()
        met.append(request.method)

    with FaultProxy(fleet.members["east"]) as east, FaultProxy(fleet.members["west"]) as west:
        for proxy, method in product((east, west), meetings):
            proxy.inject(faults.first(meet), lambda request, method=method: request.method == method, times=1)
        options = fleet.options(east={"kubeconfig": east.kubeconfig}, west={"kubeconfig": west.kubeconfig})
        assert counts(world.sync(fleet.rule(), concurrency=1, **options)) == {"created": 5}
    assert met == ["GET", "GET", "POST", "POST"]


def test_a_mistyped_glob_prunes_nothing_while_a_cluster_cannot_be_read(world, fleet):
    world.prune(fleet.rule(), **fleet.options())
    east = {"kubeconfig": fleet.members["east"].kubeconfig, "api_key": "not-a-valid-token"}

    result = world.prune(fleet.rule([world.teams.replace("team", "taem")]), **fleet.options(east=east))

    assert (outcomes(result), fleet.values("west")) == (
        dict.fromkeys(fleet.teams["west"], "PruneHeld"),
        ["one"] * 3,
    )


def test_info_names_the_clusters_with_rules_and_without(world, fleet):
    world.prune(fleet.rule(), **fleet.options())
    fleet.members["west"].api.patch(path(fleet.teams["west"][0]), {"stringData": {"token": "edited"}})

    for rules in ([fleet.rule()], []):
        result = world.info(*rules, sync_set=world.sync_set, **fleet.options())
        (drifted,) = (entry for entry in result["secrets"] if entry["state"] != "synced")
        assert (drifted["source"]["cluster"], drifted["destination"]["cluster"], drifted["state"]) == (
            "hub",
            "west",
            "drifted",
        )
    alone = world.info(sync_set=world.sync_set, kubeconfig=fleet.members["east"].kubeconfig)
    assert (counts(alone), alone["in_sync"]) == ({"unknown": 2}, False)


def test_the_prune_limit_applies_per_cluster(world, fleet):
    world.prune(fleet.rule(), **fleet.options())

    result = world.prune(fleet.rule(name="other", state="absent"), prune_limit=2, **fleet.options())

    assert (fleet.values("east"), fleet.values("west")) == ([None] * 2, ["one"] * 3)
    assert "in cluster west: PruneLimitExceeded" in result["msg"]


@pytest.mark.parametrize("trouble", ["down", "hanging"])
def test_the_others_converge_past_a_cluster_in_trouble(world, fleet, hanging_server, trouble):
    east = (
        hanging_server
        if trouble == "hanging"
        else {"host": f"https://127.0.0.1:{free_port()}", "request_timeout": 1}
    )

    result = world.prune(fleet.rule(), **fleet.options(east=east))

    assert (result["failed"], result["changed"], fleet.values("west")) == (True, True, ["one"] * 3)
    assert result["msg"].startswith("Cluster east: ")
    assert "\n" not in result["msg"]


def test_nothing_is_deleted_while_the_sources_cluster_cannot_be_read(world, fleet):
    world.prune(fleet.rule(), **fleet.options())
    hub = {"host": world.cluster.url, "ca_cert": world.cluster.ca_cert, "api_key": "not-a-valid-token"}

    result = world.prune(
        fleet.rule(fleet.teams["east"][:1]), on_missing_source="delete", **fleet.options(hub=hub)
    )

    assert (result["failed"], result["changed"]) == (True, False)
    assert fleet.values("east") + fleet.values("west") == ["one"] * 5
    assert "not-a-valid-token" not in json.dumps(result)


def test_the_variables_of_one_cluster_never_reach_another(world, fleet):
    east = fleet.members["east"]
    awx = {
        "K8S_AUTH_HOST": world.cluster.url,
        "K8S_AUTH_API_KEY": world.cluster.token,
        "K8S_AUTH_VERIFY_SSL": "False",
    }

    def sync(**entry):
        arguments = {
            "rules": [world.rule(to={"clusters": ["east"]})],
            "clusters": [{"name": "east", **entry}],
        }
        return world.module("resource_sync", arguments, env=awx, connect=False)

    assert "is not trusted" in sync(host=east.url, api_key=east.token)["msg"]
    # The hub's token would get a 401 here. With no token at all, the server sees an anonymous user.
    assert "system:anonymous" in sync(host=east.url, ca_cert=east.ca_cert)["msg"]
    assert counts(sync(kubeconfig=east.kubeconfig)) == {"created": 2}


@pytest.mark.parametrize("named", [True, False])
def test_a_second_name_for_the_sources_cluster_never_overwrites_the_source(world, fleet, named):
    before = world.copy(world.source)
    options = fleet.options(east={"kubeconfig": world.cluster.kubeconfig})
    namespaces = [world.source if named else f"{world.source}*"]

    result = world.sync(
        fleet.rule(namespaces, ["east"], rename_keys={"token": "other"}), on_conflict="adopt", **options
    )

    assert (result["changes"][0]["reason"], result["failed"]) == ("DestinationIsSource", named)
    assert world.copy(world.source) == before


def test_a_second_name_for_a_cluster_does_not_prune_the_copies_made_under_the_first(world, fleet):
    options = fleet.options(west={"kubeconfig": fleet.members["east"].kubeconfig})
    world.prune(fleet.rule(clusters=["east"]), **options)

    assert counts(world.prune(fleet.rule(clusters=["east"]), **options)) == {"unchanged": 2}


def test_an_unknown_cluster_is_refused_before_any_request(world, fleet):
    with fleet.members["west"].requests() as seen:
        result = world.sync(fleet.rule(clusters=["west", "eastern"]), **fleet.options())

    assert (
        result["msg"]
        == "rules[0].destination.clusters: 'eastern' is not a name in clusters. Did you mean east?"
    )
    assert seen.all == []


def test_a_chain_crosses_clusters_in_one_run(world, fleet):
    relay = fleet.teams["east"][0]
    onward = {
        **fleet.rule(clusters=["west"]),
        "source": {"cluster": "east", "namespace": relay, "name": "regcred"},
    }
    fleet.members["west"].api.add(secret(fleet.teams["west"][0], "regcred", {"token": "theirs"}))

    world.sync(onward, fleet.rule([relay], ["east"]), **fleet.options())

    assert fleet.values("west") == ["theirs", "one", "one"]


def test_an_absent_rule_never_deletes_its_source_under_a_second_name(world, fleet):
    before = world.copy(world.source)
    options = fleet.options(east={"kubeconfig": world.cluster.kubeconfig})
    rule = fleet.rule([world.source], ["east"], state="absent", on_conflict="adopt")

    assert outcomes(world.sync(rule, **options)) == {world.source: "Conflict"}
    assert world.copy(world.source) == before


def test_an_absent_rule_deletes_a_copy_at_the_sources_address_in_another_cluster(world, fleet):
    world.namespace.on(fleet.members["east"])("source")
    world.sync(fleet.rule([world.source], ["east"]), **fleet.options())

    result = world.sync(fleet.rule([world.source], ["east"], state="absent"), **fleet.options())

    assert outcomes(result) == {world.source: "deleted"}


def test_copies_reached_under_two_names_are_written_once(world, fleet):
    world.namespace.many(2)
    options = fleet.options(east={"kubeconfig": world.cluster.kubeconfig})
    rule = fleet.rule(clusters=["hub", "east"])
    world.sync(rule, **options)

    assert counts(world.sync(rule, **options)) == {"unchanged": 4}


def test_copies_are_not_pruned_under_a_second_name_while_the_first_cannot_be_read(world, fleet):
    east, rule = fleet.members["east"], fleet.rule(clusters=["east"])
    world.prune(rule, **fleet.options())
    expired = {"host": east.url, "ca_cert": east.ca_cert, "api_key": "not-a-valid-token"}

    result = world.prune(rule, **fleet.options(east=expired, west={"kubeconfig": east.kubeconfig}))

    assert outcomes(result) == dict.fromkeys(fleet.teams["east"], "PruneHeld")


def test_a_cluster_that_is_down_does_not_stop_pruning_in_the_others(world, fleet):
    world.prune(fleet.rule(), **fleet.options())
    east = {
        "host": fleet.members["east"].url,
        "ca_cert": fleet.members["east"].ca_cert,
        "api_key": "not-a-valid-token",
    }

    world.prune(fleet.rule(fleet.teams["west"][:1]), **fleet.options(east=east))

    assert (fleet.values("east"), fleet.values("west")) == (["one"] * 2, ["one", None, None])


@pytest.mark.parametrize("options", [{"prune": True}, {"state": "absent"}])
@pytest.mark.parametrize("source_cluster", [{"cluster": "hub"}, {}])
def test_a_cluster_that_is_only_a_source_keeps_its_copies(world, fleet, options, source_cluster):
    """As when each inventory host is a cluster, and the play is limited to east."""
    (on_hub,) = world.namespace.many(1)
    world.prune(world.rule())
    rule = world.rule(to={"clusters": ["east"]})
    rule["source"].update(source_cluster)

    result = world.sync(
        rule, sync_set=world.sync_set, clusters=[fleet.entries["hub"], fleet.entries["east"]], **options
    )

    assert (result["failed"], world.text(on_hub)) == (False, {"token": "one"})


def test_a_rule_that_lacks_its_clusters_neither_writes_to_the_current_context_nor_prunes(world, fleet):
    (on_hub,) = world.namespace.many(1)
    world.prune(fleet.rule(), **fleet.options())
    rule = {**fleet.rule(), "destination": {"namespaces": [world.teams]}}
    arguments = {"rules": [rule], "sync_set": world.sync_set, "prune": True, **fleet.options()}

    refused = world.module(
        "resource_sync", arguments, env={"KUBECONFIG": str(world.cluster.kubeconfig)}, connect=False
    )
    assert refused["msg"].startswith("rules[0].destination.clusters: is required beside clusters")
    assert world.copy(on_hub) is None

    chosen = world.module("resource_sync", arguments)
    assert (world.text(on_hub), fleet.values("east") + fleet.values("west")) == (
        {"token": "one"},
        ["one"] * 5,
    )
    assert "rules[0].destination lacks clusters" in chosen["msg"]


def test_an_empty_list_of_clusters_holds_the_copies(world, fleet):
    world.prune(fleet.rule(), **fleet.options())

    result = world.prune(fleet.rule(clusters=[]), **fleet.options())

    assert fleet.values("east") + fleet.values("west") == ["one"] * 5
    assert "rules[0].destination.clusters is an empty list" in result["msg"]
    assert "rules[0].destination.clusters" in str(result["warnings"])


def test_a_glob_that_matches_in_one_cluster_only_holds_the_copies_in_the_other(world, fleet):
    world.prune(fleet.rule(), **fleet.options())
    only_in_west = fleet.teams["west"][2] + "*"

    result = world.prune(fleet.rule([only_in_west]), **fleet.options())

    assert (fleet.values("east"), fleet.values("west")) == (["one"] * 2, [None, None, "one"])
    assert result["failed"]


def test_a_mistyped_glob_prunes_nothing_under_a_second_name(world, fleet):
    options = fleet.options(west={"kubeconfig": fleet.members["east"].kubeconfig})
    world.prune(fleet.rule(clusters=["east"]), **options)

    assert not world.prune(fleet.rule([world.teams.replace("team", "taem")], ["east"]), **options)["changed"]


def test_a_removal_without_rules_says_that_the_tasks_own_cluster_was_not_searched(world, fleet):
    options = {"sync_set": world.sync_set, "clusters": [fleet.entries["east"]]}
    world.prune(world.rule(to={"clusters": ["east"]}), **options)

    result = world.module("resource_sync", {"state": "absent", **options})

    assert "own cluster was not searched" in str(result["warnings"])


def test_info_without_rules_searches_the_tasks_own_cluster_once(world, fleet):
    (team,) = world.namespace.many(1)
    options = {"sync_set": world.sync_set, "clusters": [fleet.entries["east"]]}
    world.prune(world.rule(), world.rule(to={"clusters": ["east"]}), **options)
    world.set_secret({"token": "stale"}, namespace=team)

    def states(result):
        return result["in_sync"], sorted(entry["state"] for entry in result["secrets"])

    by_default = {"connect": False, "env": {"KUBECONFIG": world.cluster.kubeconfig}}
    expected = (False, ["drifted", "synced", "synced"])
    assert states(world.info(**options)) == expected
    assert states(world.module("resource_sync_info", options, **by_default)) == expected
    assert states(world.info(sync_set=world.sync_set, **fleet.options())) == expected


def test_info_without_rules_needs_no_cluster_of_its_own(world, fleet):
    world.prune(fleet.rule(), **fleet.options())
    options = {"sync_set": world.sync_set, **fleet.options()}
    assert world.module("resource_sync_info", options, connect=False)["in_sync"]


def past_a_slow_east(world, fleet, rules, method, until, cluster=None, **others):
    """Prunes while east answers no request with this method until `until` holds."""
    held = []

    def hold(_request):
        wait_for(until, "the other cluster to go ahead")
        held.append(True)

    with FaultProxy(cluster or fleet.members["east"]) as east:
        east.inject(faults.first(hold), lambda request: request.method == method)
        result = world.prune(*rules, **fleet.options(east={"kubeconfig": east.kubeconfig}, **others))
    assert held
    return result


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_slow_cluster_delays_neither_the_writes_nor_the_restarts_of_another(world, fleet, method):
    west, team, rule = fleet.members["west"].api, fleet.teams["west"][0], fleet.rule(restart_consumers=True)
    world.prune(rule, **fleet.options())
    west.add(workload(team, "app", from_secret("regcred")))
    world.set_secret({"token": "two"})

    result = past_a_slow_east(world, fleet, [rule], method, lambda: rolls(west, team) == {"app": 1})

    assert (counts(result), fleet.values("east") + fleet.values("west")) == ({"updated": 6}, ["two"] * 5)


def test_pruning_does_not_wait_for_another_clusters_writes(world, fleet):
    world.prune(fleet.rule(), **fleet.options())
    world.set_secret({"token": "two"})
    rules = [fleet.rule(clusters=["east"]), fleet.rule(fleet.teams["west"][:1], ["west"])]

    result = past_a_slow_east(world, fleet, rules, "PUT", lambda: fleet.values("west") == ["two", None, None])

    assert counts(result) == {"updated": 3, "deleted": 2}


def test_a_slow_second_name_does_not_prune_what_the_first_has_just_created(world, fleet):
    def created():
        return fleet.values("west") == ["one"] * 3

    result = past_a_slow_east(
        world, fleet, [fleet.rule(clusters=["west"])], "GET", created, fleet.members["west"]
    )

    assert (counts(result), created()) == ({"created": 3}, True)


def test_an_exclusion_that_matches_in_one_cluster_is_not_mistyped_in_another(world, fleet):
    excluded = world.namespace.on(fleet.members["east"])("team-legcy")
    world.namespace.on(fleet.members["west"])("team-legacy")
    rule = fleet.rule()
    rule["destination"]["exclude"] = [excluded]

    result = world.prune(rule, **fleet.options())

    assert (counts(result), result["failed"]) == ({"created": 6}, False)


def test_two_rules_that_overlap_in_one_cluster_are_refused_before_another_is_written(world, fleet):
    result = world.sync(fleet.rule(), fleet.rule(clusters=["west"]), **fleet.options())

    assert ("is also a destination" in result["msg"], fleet.values("east")) == (True, [None] * 2)
