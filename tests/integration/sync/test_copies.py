"""What a copy holds, and how it follows its source."""

import pytest

from integration.sync.world import counts, outcomes, path, without_marks
from testbed.manifests import secret
from testbed.processes import wait_for

TLS = {"tls.crt": "CERT", "tls.key": "KEY"}


@pytest.mark.main_job
@pytest.mark.core
def test_copies_are_made_and_listed(world):
    teams = world.namespace.many(2)
    world.add_secret()

    result = world.sync(world.rule(kind="secret"))

    assert result["changes"] == [
        {"action": "created", "kind": "Secret", "namespace": team, "name": "regcred"} for team in teams
    ]
    assert result["conditions"] == [{"type": "ResourceSyncControllerDegraded", "status": "False"}]
    assert [world.text(team) for team in teams] == [{"token": "one"}] * 2
    assert world.info(world.rule())["in_sync"]


@pytest.mark.core
def test_damage_is_repaired_although_the_source_is_unchanged(world):
    edited, extended, deleted, intact = world.namespace.many(4)
    world.add_secret()
    world.converge(world.rule())
    world.set_secret({"token": "edited"}, namespace=edited)
    world.set_secret({"extra": "x"}, namespace=extended)
    world.api.delete(path(deleted))

    result = world.converge(world.rule())

    assert [(c["namespace"], c["action"], c.get("changed_keys")) for c in result["changes"]] == [
        (edited, "updated", ["token"]),
        (extended, "updated", ["extra"]),
        (deleted, "created", None),
    ]
    assert [world.text(team) for team in (edited, extended, deleted, intact)] == [{"token": "one"}] * 4


def test_metadata_that_is_no_longer_wanted_goes_and_that_of_others_stays(world):
    (team,) = world.namespace.many(1)
    world.add_secret(
        labels={"app/one": "1", "app/two": "2", "private": "x"},
        annotations={"note": "n", "operator-sdk/x": "y"},
    )
    world.sync(
        world.rule(
            labels={"given": "1"},
            annotations={"given": "{{ 7*7 }}"},
            copy_labels=["app/*"],
            copy_annotations=["*"],
        )
    )
    metadata = world.copy(team)["metadata"]
    assert without_marks(metadata["labels"]) == {"app/one": "1", "app/two": "2", "given": "1"}
    assert without_marks(metadata["annotations"]) == {"note": "n", "given": "{{ 7*7 }}"}
    world.api.patch(path(team), {"metadata": {"labels": {"theirs": "1"}, "annotations": {"theirs": "1"}}})
    world.api.patch(path(world.source), {"metadata": {"labels": {"app/two": None}}})

    world.converge(world.rule(copy_labels=["app/*"]))

    metadata = world.copy(team)["metadata"]
    assert without_marks(metadata["labels"]) == {"app/one": "1", "theirs": "1"}
    assert without_marks(metadata["annotations"]) == {"theirs": "1"}


def test_a_secret_and_a_configmap_turn_into_each_other(world):
    (team,) = world.namespace.many(1)
    world.add_secret({**TLS, "blob": b"\xff\x00"}, type="kubernetes.io/tls")
    world.add_configmap({"text": "é\r\n"}, "settings", binaryData={"blob": "/wA="})
    to_configmap = world.rule(
        to={"kind": "configmap"}, include_keys=["tls.crt", "blob"], rename_keys={"tls.crt": "ca.crt"}
    )

    world.converge(to_configmap, world.rule(name="settings", kind="ConfigMap", to={"kind": "Secret"}))

    made = world.copy(team, kind="ConfigMap")
    assert (made["data"], made["binaryData"]) == ({"ca.crt": "CERT"}, {"blob": "/wA="})
    assert world.copy(team, "settings")["data"] == {"text": "w6kNCg==", "blob": "/wA="}


def test_a_rename_never_overwrites_another_key(world):
    (team,) = world.namespace.many(1)
    world.add_secret({"a": "1", "b": "2"})

    assert outcomes(world.sync(world.rule(rename_keys={"a": "b"}))) == {team: "KeyCollision"}
    world.sync(world.rule(rename_keys={"a": "b", "b": "a"}))
    assert world.text(team) == {"a": "2", "b": "1"}


@pytest.mark.core
def test_a_copy_of_another_type_is_recreated_after_a_dry_run(world):
    (team,) = world.namespace.many(1)
    world.add_secret(TLS, type="kubernetes.io/tls")
    world.sync(world.rule(include_keys=["tls.crt"]))

    with world.cluster.requests() as seen:
        result = world.sync(world.rule())

    assert [
        (request.verb, "dryRun" in request.uri) for request in seen.all if request.verb not in ("get", "list")
    ] == [
        ("create", True),
        ("delete", False),
        ("create", False),
    ]
    assert result["changes"][0]["recreated"]
    assert world.copy(team)["type"] == "kubernetes.io/tls"
    narrowed = world.converge(world.rule(include_keys=["tls.crt"]), sync_set=world.sync_set)
    assert narrowed["changes"][0]["recreated"]


def test_a_copy_stays_when_its_replacement_would_be_refused(world):
    (team,) = world.namespace.many(1)
    world.add_secret({".dockerconfigjson": "{}", "other": "not json"}, type="kubernetes.io/dockerconfigjson")
    world.sync(world.rule(include_keys=["other"]))
    before = world.copy(team)

    result = world.sync(world.rule(include_keys=["other"], rename_keys={"other": ".dockerconfigjson"}))

    assert (outcomes(result), result["changed"]) == ({team: "Invalid"}, False)
    assert world.copy(team) == before


def test_a_chain_settles_in_one_run_whatever_the_order_of_its_rules(world):
    middle, later, last = (world.namespace(name) for name in ("middle", "later", "last"))
    world.add_secret()
    hops = [(later, last), (middle, later), (world.source, middle)]
    rules = [{**world.rule([to]), "source": {"namespace": start, "name": "regcred"}} for start, to in hops]
    world.converge(*rules)
    world.set_secret({"token": "two"})

    assert counts(world.converge(*rules)) == {"updated": 3}
    assert world.text(last) == {"token": "two"}


def test_a_chain_stops_at_a_link_that_failed(world):
    middle, last = world.namespace("middle"), world.namespace("last")
    world.add_secret()
    world.api.add(secret(middle, "regcred", {"token": "foreign"}))

    result = world.converge(
        world.rule([middle]), {**world.rule([last]), "source": {"namespace": middle, "name": "regcred"}}
    )

    assert outcomes(result) == {middle: "Conflict", last: "DependencyFailed"}
    assert world.copy(last) is None


def test_patterns_selectors_and_exclusions_combine(world):
    web, excluded = (world.namespace(name, {"tier": "web"}) for name in ("team-web", "team-old"))
    world.namespace("team-db", {"tier": "db"})
    world.namespace("other", {"tier": "web"})
    world.add_secret()

    assert outcomes(
        world.sync(world.rule(to={"namespace_selector": "tier in (web)", "exclude": [excluded]}))
    ) == {web: "created"}
    assert counts(world.sync(world.rule([]))) == {}


def test_a_pattern_never_selects_the_source(world):
    team = world.namespace("team")
    before = world.add_secret({"a": "1", "b": "2"})

    result = world.sync(world.rule([f"{world.namespace.prefix}-*"], include_keys=["a"], on_conflict="adopt"))

    assert outcomes(result) == {team: "created"}
    assert world.copy(world.source) == before


def test_a_missing_namespace_fails_and_a_terminating_one_is_skipped(world):
    there, leaving = world.namespace.many(2)
    world.add_secret()
    world.api.delete(f"/api/v1/namespaces/{leaving}")

    result = world.converge(world.rule([there, leaving, "no-such-namespace"]))

    assert outcomes(result) == {
        there: "created",
        leaving: "NamespaceTerminating",
        "no-such-namespace": "NamespaceMissing",
    }
    assert counts(result) == {"created": 1, "skipped": 1, "failed": 1}


@pytest.mark.parametrize(
    ("choice", "action", "stays"),
    [("fail", "failed", True), ("keep", "skipped", True), ("delete", "deleted", False)],
)
def test_a_missing_source(world, choice, action, stays):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.sync(world.rule())
    world.api.delete(path(world.source))

    result = world.converge(world.rule(), on_missing_source=choice)

    assert (counts(result), outcomes(result)) == ({action: 1}, {team: "SourceMissing"})
    assert (world.copy(team) is not None) == stays


def test_a_mistyped_source_deletes_no_copy_of_the_real_one(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.sync(world.rule())

    assert not world.sync(world.rule(name="regcerd", to={"name": "regcred"}, on_missing_source="delete"))[
        "changed"
    ]
    assert world.text(team) == {"token": "one"}


def test_a_missing_source_fails_even_with_no_destination(world):
    assert "rules[0]: The source Secret" in world.sync(world.rule())["msg"]


def test_the_operator_resource_gets_the_condition_and_one_event(world, operator_resource):
    world.namespace.many(2)
    operator, operator_path = operator_resource("Managed")
    world.sync(world.rule(), operator=operator)
    (degraded,) = world.api.get(operator_path)["status"]["conditions"]
    assert (degraded["status"], degraded["reason"]) == ("True", "Error")
    world.add_secret()

    world.converge(world.rule(), operator=operator)

    assert [condition["status"] for condition in world.api.get(operator_path)["status"]["conditions"]] == [
        "False"
    ]
    events = wait_for(
        lambda: world.api.list("/api/v1/events", fieldSelector=f"involvedObject.name={operator['name']}"),
        "the Event",
    )
    assert [event["message"].split(":")[0] for event in events] == ["2 created"]
