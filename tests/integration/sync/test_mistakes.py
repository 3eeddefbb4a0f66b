"""A typo, an empty variable or an emptied source costs no copy, and does not pass for success."""

import pytest

from integration.sync.world import counts, outcomes, path
from testbed.manifests import secret

pytestmark = pytest.mark.one_way

TLS = {"tls.crt": "CERT", "tls.key": "KEY"}


@pytest.fixture
def tiers(world):
    """Two namespaces with a copy each, the label that tells them apart, and globs for each."""
    label = f"{world.namespace.prefix}.example/tier"
    web, api = (world.namespace(f"{tier}-one", {label: tier}) for tier in ("web", "api"))
    world.add_secret()
    world.prune(world.rule([web, api]))
    return web, api, label


def selecting(world, selector, **destination):
    return {**world.rule(), "destination": {"namespace_selector": selector, **destination}}


@pytest.mark.core
@pytest.mark.parametrize(
    "mistake", ["glob", "one of two globs", "glob beside a name", "key", "value", "one of two values"]
)
def test_what_matches_no_namespace_holds_the_copies(world, tiers, mistake):
    web, api, label = tiers
    prefix = world.namespace.prefix
    rule, held, words = {
        "glob": (world.rule([f"{prefix}-*-oen"]), [web, api], "*-oen"),
        "one of two globs": (world.rule([f"{prefix}-web-*", f"{prefix}-aip-*"]), [api], "aip-*"),
        "glob beside a name": (world.rule([web, f"{prefix}-aip-*"]), [api], "aip-*"),
        "key": (selecting(world, label.replace("tier", "teir")), [web, api], "teir"),
        "value": (selecting(world, f"{label}=wbe"), [web, api], "wbe"),
        "one of two values": (selecting(world, f"{label} in (web, aip)"), [api], "tier=aip"),
    }[mistake]

    result = world.converge(rule, sync_set=world.sync_set, prune=True)

    assert (outcomes(result), result["failed"]) == (dict.fromkeys(held, "PruneHeld"), True)
    assert words in result["msg"]
    assert "No namespace matches rules[0].destination.namespace" in str(result["warnings"])
    assert world.copy(web) and world.copy(api)


@pytest.mark.parametrize("option", ["namespaces", "exclude"])
def test_a_list_that_leaves_no_destination_holds_the_copies(world, tiers, option):
    web, api, _label = tiers

    result = world.prune(world.rule([web, api], to={option: ["*"] if option == "exclude" else []}))

    assert (outcomes(result), result["failed"]) == ({web: "PruneHeld", api: "PruneHeld"}, True)
    assert option in result["msg"]


def test_what_is_dropped_on_purpose_is_pruned_beside_a_pattern_that_matches_nothing(world, tiers):
    web, api, label = tiers
    world.api.patch(f"/api/v1/namespaces/{api}", {"metadata": {"labels": {label: None}}})

    assert outcomes(world.prune(selecting(world, f"{label} in (web, future)"))) == {api: "deleted"}
    assert outcomes(world.prune(selecting(world, f"{label}=web", exclude=[web]))) == {web: "deleted"}


def test_pruning_with_no_rules_is_refused(world, tiers):
    with world.cluster.requests() as seen:
        result = world.prune()

    assert (result["failed"], seen.all) == (True, [])
    assert result["msg"].startswith("rules: is empty") and "state: absent" in result["msg"]
    assert counts(world.sync(state="absent", sync_set=world.sync_set, prune=True)) == {"deleted": 2}


@pytest.mark.parametrize("mistake", ["name", "glob", "label", "value"])
def test_a_mistyped_exclusion_lets_no_copy_into_the_namespace(world, mistake):
    domain = f"{world.namespace.prefix}.example"
    team = world.namespace("team-web")
    legacy = world.namespace("team-legacy", {f"{domain}/frozen": "", f"{domain}/env": "public"})
    world.add_secret()
    exclusion = {
        "name": {"exclude": [legacy.replace("legacy", "legcy")]},
        "glob": {"exclude": ["*-lagacy"]},
        "label": {"namespace_selector": f"!{domain}/forzen"},
        "value": {"namespace_selector": f"{domain}/env!=pubic"},
    }[mistake]

    result = world.converge(world.rule(to=exclusion))

    assert (outcomes(result), world.copy(legacy), result["failed"]) == ({team: "created"}, None, True)
    assert "Did you mean" in result["msg"] and legacy in result["msg"]


def test_excluding_what_does_not_exist_is_no_mistake(world):
    teams = [world.namespace(name) for name in ("team-west", "team-1", "team-a")]
    world.add_secret()
    others = [f"{world.namespace.prefix}-team-{name}" for name in ("test", "east", "2", "b")]

    result = world.sync(world.rule(to={"exclude": [*others, "openshift-*"], "namespace_selector": "!legacy"}))

    assert (outcomes(result), result["failed"], result.get("warnings") or []) == (
        dict.fromkeys(teams, "created"),
        False,
        [],
    )


def test_a_mistyped_allowed_namespace_is_pointed_out(world, tiers):
    web, api, _label = tiers
    prefix = world.namespace.prefix

    result = world.prune(
        world.rule([f"{prefix}-*-one"]), allowed_namespaces=[world.source, web, f"{prefix}-aip-*"]
    )

    assert f"allowed_namespaces ('{prefix}-aip-*')" in str(result["warnings"])
    assert world.copy(api)


@pytest.mark.parametrize("choice", ["keep", "delete"])
def test_a_mistyped_source_that_may_be_missing_prunes_nothing(world, tiers, choice):
    web, api, _label = tiers

    result = world.converge(
        world.rule([web, api], "regcerd"), on_missing_source=choice, sync_set=world.sync_set, prune=True
    )

    assert world.copy(web) and world.copy(api)
    assert result["failed"] and "rules[0].source does not exist" in result["msg"]


def test_a_source_of_the_wrong_kind_prunes_nothing(world, tiers):
    web, api, _label = tiers

    assert world.prune(world.rule([web, api], kind="ConfigMap"))["failed"]
    assert world.copy(web) and world.copy(api)


def test_a_copy_that_has_got_a_controller_stays_and_is_named(world, tiers):
    web, api, _label = tiers
    owner = {
        "apiVersion": "external-secrets.io/v1",
        "kind": "ExternalSecret",
        "name": "pull",
        "uid": "1",
        "controller": True,
    }
    world.api.patch(path(api), {"metadata": {"ownerReferences": [owner]}})

    pruned = world.converge(world.rule([web]), sync_set=world.sync_set, prune=True)
    removed = world.sync(state="absent", sync_set=world.sync_set)

    assert (outcomes(pruned), outcomes(removed)) == ({api: "PruneHeld"}, {api: "PruneHeld", web: "deleted"})
    assert "ExternalSecret" in pruned["changes"][0]["message"]
    assert world.copy(api)


def test_removing_a_mistyped_set_names_those_that_exist(world, tiers):
    with world.cluster.requests() as seen:
        result = world.module("resource_sync", {"state": "absent", "sync_set": world.sync_set + "x"})

    assert f"The sets that exist: {world.sync_set}" in str(result["warnings"])
    assert (result["changed"], [request.verb for request in seen.all]) == (False, ["list", "list"])


@pytest.mark.parametrize("typo", ["wbe-*", "wbe-one"])
def test_an_absent_rule_that_matches_no_namespace_says_so(world, tiers, typo):
    result = world.sync(world.rule([f"{world.namespace.prefix}-{typo}"], state="absent"))

    assert typo in str(result["warnings"])


@pytest.mark.parametrize("mistake", [{"name": "regcrd"}, {"kind": "ConfigMap"}], ids=["name", "kind"])
def test_an_absent_rule_that_finds_nothing_to_delete_says_so(world, mistake):
    world.namespace.many(2)
    world.add_secret()
    world.sync(world.rule())

    assert "nothing to delete for rules[0]" in str(
        world.sync(world.rule(state="absent", **mistake))["warnings"]
    )
    assert not world.sync(world.rule(state="absent")).get("warnings")


PULL = "kubernetes.io/dockerconfigjson"
# The source's type, its data before and after, and the rule's options.
EMPTIED = {
    "no data": ("Opaque", {"token": "one"}, {}, {}),
    "only empty values": ("Opaque", {"token": "one"}, {"token": "\n"}, {}),
    "a key of the type": ("kubernetes.io/tls", TLS, {**TLS, "tls.crt": ""}, {}),
    "a dropped key of the type": (
        "kubernetes.io/basic-auth",
        {"username": "u", "password": "p"},
        {"username": "u"},
        {},
    ),
    "a listed key": ("Opaque", {"a": "1", "b": "2"}, {"a": "", "b": "2"}, {"include_keys": ["a", "b"]}),
    "a renamed key": ("Opaque", {"a": "1", "b": "2"}, {"a": "", "b": "2"}, {"rename_keys": {"a": "c"}}),
    "no registries": (
        PULL,
        {".dockerconfigjson": '{"auths":{"r":{}}}'},
        {".dockerconfigjson": '{"auths": {}}'},
        {},
    ),
}


@pytest.mark.parametrize("case", EMPTIED)
def test_an_emptied_source_empties_its_copies_only_on_request(world, case):
    type_, before, after, options = EMPTIED[case]
    (team,) = world.namespace.many(1)
    world.add_secret(before, type=type_)
    world.sync(world.rule(**options))
    good = world.copy(team)
    world.api.delete(path(world.source))
    world.api.add(secret(world.source, "regcred", after, type=type_))

    result = world.converge(world.rule(**options))

    assert (outcomes(result), result["failed"], world.copy(team)) == ({team: "SourceEmpty"}, True, good)
    assert counts(world.info(world.rule(**options))) == {"source_missing": 1}
    assert counts(world.converge(world.rule(allow_empty=True, **options))) == {"updated": 1}


def test_an_empty_value_that_replaces_nothing_needed_is_copied(world):
    old, new = world.namespace.many(2)
    world.add_secret({**TLS, "ca.crt": "CA"}, type="kubernetes.io/tls")
    world.sync(world.rule([old]))
    world.set_secret({"ca.crt": ""})
    assert counts(world.sync(world.rule([old]))) == {"updated": 1}

    world.set_secret({"tls.crt": ""})
    assert counts(world.sync(world.rule([new]))) == {"created": 1}
