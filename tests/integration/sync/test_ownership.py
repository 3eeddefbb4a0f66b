"""Whose object is at a destination, and what may be deleted."""

import pytest

from integration.sync.world import MANAGED_BY, counts, outcomes, path
from testbed.manifests import secret

pytestmark = pytest.mark.one_way


def absent(namespaces, **options):
    return {
        "kind": "Secret",
        "state": "absent",
        "destination": {"namespaces": namespaces, "name": "regcred"},
        **options,
    }


@pytest.mark.core
def test_one_foreign_object_among_300_destinations(world):
    teams = world.namespace.many(300)
    world.add_secret()
    foreign = world.api.add(secret(teams[123], "regcred", {"token": "theirs"}))

    result = world.converge(world.rule())

    assert result["failed"]
    assert counts(result) == {"created": 299, "failed": 1}
    assert result["msg"].startswith(f"Secret {teams[123]}/regcred: Conflict: ")
    assert result["conditions"][0] == {
        "type": "ResourceSyncControllerDegraded",
        "status": "True",
        "reason": "Error",
        "message": result["msg"],
    }
    assert world.copy(teams[123]) == foreign


def test_a_conflict_is_skipped_or_adopted_on_request(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.api.add(secret(team, "regcred", {"old": "x"}, labels={MANAGED_BY: "Helm"}))

    skipped = world.converge(world.rule(on_conflict="skip"), on_conflict="adopt")
    assert (counts(skipped), skipped["failed"]) == ({"skipped": 1}, False)
    assert "Managed by Helm" in skipped["changes"][0]["message"]

    assert counts(world.converge(world.rule(), on_conflict="adopt")) == {"updated": 1}
    assert world.text(team) == {"token": "one"}
    assert counts(world.sync(world.rule())) == {"unchanged": 1}


def test_another_modules_object_is_never_adopted_or_deleted(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    theirs = world.api.add(
        secret(
            team,
            "regcred",
            {},
            labels={MANAGED_BY: "reconcile.kube", "reconcile.kube/module": "target_config"},
        )
    )

    for rule in (world.rule(), absent([team])):
        assert outcomes(world.sync(rule, on_conflict="adopt")) == {team: "Conflict"}
    assert world.copy(team) == theirs


def test_a_named_set_takes_over_unnamed_copies_and_keeps_them_from_others(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.sync(world.rule())

    assert counts(world.converge(world.rule(), sync_set=world.sync_set)) == {"updated": 1}
    for others in ({}, {"sync_set": "another"}):
        assert outcomes(world.sync(world.rule(), **others)) == {team: "Conflict"}


def test_a_clone_of_a_copy_is_not_ours(world):
    team, backup = world.namespace("team-a"), world.namespace("backup")
    world.add_secret()
    world.prune(world.rule())
    metadata = world.copy(team)["metadata"]
    clone = world.api.add(
        secret(
            backup,
            "regcred",
            {"token": "one"},
            labels=metadata["labels"],
            annotations=metadata["annotations"],
        )
    )

    assert not world.prune(world.rule())["changed"]
    assert outcomes(world.prune(world.rule([team, backup]))) == {backup: "Conflict"}
    world.module("resource_sync", {"state": "absent", "sync_set": world.sync_set})
    assert (world.copy(team), world.copy(backup)) == (None, clone)


def test_an_absent_rule_deletes_a_foreign_object_only_by_name_and_with_adopt(world):
    ours, theirs = world.namespace.many(2)
    world.add_secret()
    world.sync(world.rule([ours]))
    world.api.add(secret(theirs, "regcred", {}))

    assert outcomes(world.converge(absent([ours, theirs, "no-such-namespace"]))) == {
        ours: "deleted",
        theirs: "Conflict",
    }
    assert outcomes(world.sync(absent([world.teams], on_conflict="adopt"))) == {theirs: "Conflict"}
    assert outcomes(world.converge(absent([theirs], on_conflict="adopt"))) == {theirs: "deleted"}


def test_a_deletion_that_waits_for_a_finalizer_is_sent_once(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.sync(world.rule())
    world.api.patch(path(team), {"metadata": {"finalizers": ["example.com/hold"]}})

    result = world.converge(absent([team]))
    assert result["changed"] and f"until a finalizer lets it go: Secret {team}/" in str(result["warnings"])
    assert outcomes(world.sync(world.rule())) == {team: "Terminating"}


def test_prune_deletes_only_this_sets_unwanted_copies(world):
    kept, dropped, other_set, unnamed = world.namespace.many(4)
    world.add_secret()
    world.add_configmap({"a": "1"})
    world.prune(world.rule([kept, dropped]), world.rule([kept], kind="ConfigMap"))
    world.sync(world.rule([other_set]), sync_set=f"{world.sync_set}-other")
    world.sync(world.rule([unnamed]))

    result = world.converge(world.rule([kept]), sync_set=world.sync_set, prune=True)

    assert [(c["action"], c["kind"], c["namespace"]) for c in result["changes"]] == [
        ("deleted", "ConfigMap", kept),
        ("deleted", "Secret", dropped),
    ]


def test_too_many_deletions_are_refused_before_any_write(world):
    teams = world.namespace.many(27)
    world.add_secret()
    world.prune(world.rule())
    world.set_secret({"token": "two"})

    with world.cluster.requests() as seen:
        result = world.prune(world.rule(teams[:1]))

    assert (seen.writes, result["changed"]) == ([], False)
    assert "26 copies would be pruned, above the prune_limit of 25" in result["msg"]
    assert counts(world.prune(world.rule(teams[:2]))) == {"updated": 2, "deleted": 25}


def test_the_whole_set_goes_whatever_the_limit_and_without_its_source(world):
    world.namespace.many(30)
    world.add_secret()
    world.prune(world.rule())
    world.api.delete(path(world.source))

    assert counts(world.converge(world.rule(), state="absent", sync_set=world.sync_set, prune_limit=1)) == {
        "deleted": 30
    }


@pytest.mark.parametrize("mistake", ["source name", "namespace", "key"])
def test_the_copies_of_a_failed_rule_are_not_pruned(world, mistake):
    team, moved = world.namespace.many(2)
    world.add_secret()
    world.add_secret(name="retired")
    world.prune(world.rule([team]), world.rule([team], "retired"))
    rule = {
        "source name": world.rule([moved], "regcerd", to={"name": "regcred"}),
        "namespace": world.rule(["no-such-namespace"]),
        "key": world.rule([moved], include_keys=["tokne"]),
    }[mistake]

    assert world.converge(rule, sync_set=world.sync_set, prune=True)["failed"]
    assert (world.text(team), world.copy(team, "retired")) == ({"token": "one"}, None)


def test_a_copy_that_another_rule_reads_is_not_pruned(world):
    middle, last = world.namespace("middle"), world.namespace("last")
    world.add_secret()
    onward = {**world.rule([last]), "source": {"namespace": middle, "name": "regcred"}}
    world.prune(world.rule([middle]), onward)

    assert counts(world.prune(onward)) == {"unchanged": 1}


def test_allowed_namespaces_bound_patterns_and_pruning(world):
    inside, outside = world.namespace.many(2)
    world.add_secret()
    world.prune(world.rule([outside]))

    assert outcomes(world.prune(world.rule(), allowed_namespaces=[world.source, inside])) == {
        inside: "created"
    }
    assert counts(world.prune(world.rule(), allowed_namespaces=[world.source, f"{inside}*"])) == {
        "unchanged": 1
    }
    assert world.copy(outside)


def test_a_mistyped_source_that_also_names_the_copies_prunes_none_of_them(world):
    team, other = world.namespace.many(2)
    world.add_secret()
    world.add_secret(name="retired")
    world.prune(world.rule([team]), world.rule([other], "retired"))

    assert world.converge(world.rule([team], "regcerd"), sync_set=world.sync_set, prune=True)["failed"]
    assert (world.text(team), world.copy(other, "retired")) == ({"token": "one"}, None)


def test_a_clone_with_a_copys_labels_alone_is_not_pruned(world):
    team, backup = world.namespace("team-a"), world.namespace("backup")
    world.add_secret()
    world.prune(world.rule())
    clone = world.api.add(
        secret(backup, "regcred", {"token": "one"}, labels=world.copy(team)["metadata"]["labels"])
    )

    assert not world.prune(world.rule())["changed"]
    world.module("resource_sync", {"state": "absent", "sync_set": world.sync_set})
    assert (world.copy(team), world.copy(backup)) == (None, clone)


def test_a_copy_that_lost_its_annotations_is_repaired(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.prune(world.rule())
    world.api.patch(path(team), {"metadata": {"annotations": None}, "stringData": {"token": "edited"}})

    assert counts(world.converge(world.rule(), sync_set=world.sync_set, prune=True)) == {"updated": 1}
    assert world.text(team) == {"token": "one"}


CONTROLLER = {
    "apiVersion": "example.com/v1",
    "kind": "Widget",
    "name": "main",
    "uid": "1234",
    "controller": True,
}


@pytest.mark.parametrize("named", [False, True])
def test_a_copy_of_another_source_is_a_conflict(world, named):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.add_secret({"token": "other"}, "other")
    world.sync(world.rule())
    copy, options = world.copy(team), {"sync_set": world.sync_set} if named else {}
    rival = world.rule(name="other", to={"name": "regcred"})

    for rule in (rival, {**rival, "state": "absent"}):
        result = world.converge(rule, **options)
        assert outcomes(result) == {team: "Conflict"}
        assert f"another source, Secret {world.source}/regcred" in result["msg"]
    assert world.copy(team) == copy
    assert outcomes(world.converge(rival, on_conflict="adopt", **options)) == {team: "Adopted"}


def test_a_source_of_the_same_name_in_another_cluster_is_another_source(world, spare_clusters):
    (team,) = world.namespace.many(1)
    hub = spare_clusters(2)[1]
    world.add_secret()
    hub.api.add(secret(world.namespace.on(hub)("source"), "regcred", {"token": "hub"}))
    world.sync(world.rule())
    rule = world.rule()
    rule["source"]["cluster"] = "hub"

    assert outcomes(world.sync(rule, clusters=[{"name": "hub", "kubeconfig": hub.kubeconfig}])) == {
        team: "Conflict"
    }


def test_a_named_set_may_change_the_source_of_its_copy(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.add_secret({"token": "other"}, "other")
    world.prune(world.rule())

    assert outcomes(world.prune(world.rule(name="other", to={"name": "regcred"}))) == {team: "updated"}


def test_a_conflict_tells_what_an_adoption_would_do_and_adopt_if_equal_takes_only_equal_data(world):
    equal, larger, retyped = world.namespace.many(3)
    world.add_secret()
    reflected = {"reflector.v1.k8s.emberstack.com/reflects": "vault/regcred"}
    world.api.add(secret(equal, "regcred", {"token": "one"}, annotations=reflected))
    theirs = [
        world.api.add(
            secret(larger, "regcred", {"token": "hunter2", "own": "hunter2"}, labels={MANAGED_BY: "Helm"})
        ),
        world.api.add(secret(retyped, "regcred", {"token": "one"}, type="example.com/custom")),
    ]

    preview = world.sync(world.rule(), check=True)
    messages = [change["message"] for change in preview["changes"]]
    assert "reflector" in messages[0] and "data is equal" in messages[0]
    assert "Helm" in messages[1] and "would remove own; change token." in messages[1]
    assert "hunter2" not in str(preview)

    result = world.converge(world.rule(), on_conflict="adopt_if_equal")
    assert outcomes(result) == {equal: "Adopted", larger: "Conflict", retyped: "Conflict"}
    assert [world.copy(larger), world.copy(retyped)] == theirs
    (adoption,) = world.converge(world.rule([larger]), on_conflict="adopt")["changes"]
    assert (adoption["reason"], adoption["changed_keys"]) == ("Adopted", ["own", "token"])


def test_an_absent_rule_and_a_missing_source_leave_clones_and_controlled_copies(world):
    ours, controlled, cloned = world.namespace.many(3)
    world.add_secret()
    world.sync(world.rule([ours, controlled]))
    world.api.patch(path(controlled), {"metadata": {"ownerReferences": [CONTROLLER]}})
    world.api.add(secret(cloned, "regcred", {"token": "one"}, labels=world.copy(ours)["metadata"]["labels"]))

    result = world.converge(absent([world.teams]))
    assert outcomes(result) == {ours: "deleted", controlled: "Conflict", cloned: "Conflict"}
    assert "Controlled by Widget main" in result["msg"]
    for on_conflict, namespaces in (("adopt", [world.teams]), ("adopt_if_equal", [controlled, cloned])):
        assert not world.sync(absent(namespaces, on_conflict=on_conflict))["changed"]

    world.api.delete(path(world.source))
    result = world.converge(world.rule(on_missing_source="delete"))
    assert counts(result) == {"unchanged": 1, "skipped": 2}
    assert "Controlled by Widget main, so it stays." in result["changes"][0]["message"]


def test_another_tools_clone_with_our_labels_is_not_overwritten(world):
    ours, cloned = world.namespace.many(2)
    world.add_secret()
    world.sync(world.rule([ours]))
    labels, replicated = (
        world.copy(ours)["metadata"]["labels"],
        {"replicator.v1.mittwald.de/replicated-at": "then"},
    )
    world.api.add(secret(cloned, "regcred", {"token": "theirs"}, labels=labels, annotations=replicated))

    assert "Managed by replicator" in world.sync(world.rule())["msg"]
    assert world.text(cloned) == {"token": "theirs"}


def test_a_named_sets_absent_rule_must_name_the_source_of_an_unnamed_copy(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    world.sync(world.rule())

    assert outcomes(world.sync(absent([team]), sync_set=world.sync_set)) == {team: "Conflict"}
    assert outcomes(world.sync(world.rule(state="absent"), sync_set=world.sync_set)) == {team: "deleted"}


def test_two_tasks_that_copy_other_keys_to_one_destination_do_not_overwrite_each_other(world):
    (team,) = world.namespace.many(1)
    world.add_secret({"a": "1", "b": "2"})
    first, second = world.rule(include_keys=["a"]), world.rule(include_keys=["b"])
    world.sync(first)

    refused = world.converge(second)
    assert (outcomes(refused), world.text(team)) == ({team: "Conflict"}, {"a": "1"})
    assert "give the task a sync_set" in refused["msg"]

    assert not world.converge(second, sync_set=world.sync_set)["failed"]
    assert (outcomes(world.sync(first)), world.text(team)) == ({team: "Conflict"}, {"b": "2"})


@pytest.mark.parametrize(
    "choices",
    [
        [{}, {"include_keys": ["a"]}],
        [{"include_keys": ["a", "b"]}, {"include_keys": ["a", "c"]}, {"include_keys": ["a"]}],
        [{"rename_keys": {"a": "x"}}, {"rename_keys": {"a": "y"}}],
    ],
    ids=["narrowed", "three", "renamed"],
)
def test_a_rules_keys_may_be_edited_but_tasks_with_overlapping_keys_do_not_take_turns(world, choices):
    (team,) = world.namespace.many(1)
    world.add_secret({"a": "1", "b": "2", "c": "3"})
    rules = [world.rule(**choice) for choice in choices]
    for edited in rules:
        assert world.sync(edited)["changed"]
    for rule in rules:
        world.sync(rule)

    results = [world.sync(rule) for rule in rules]

    assert not any(result["changed"] for result in results)
    assert [outcomes(result) for result in results].count({team: "Conflict"}) == len(rules) - 1
