"""Bad input is refused with its rule and field, before any write."""

import datetime

import pytest

GOOD = {"kind": "Secret", "source": {"namespace": "a", "name": "one"}, "destination": {"namespaces": ["b"]}}


def to(**destination):
    return {"destination": {"namespaces": ["b"], **destination}}


BAD_RULES = {
    "rules[1].kind: 'Deployment' is not one of Secret, ConfigMap": {"kind": "Deployment"},
    "rules[1].source: is required": {"source": None},
    "rules[1].source: must be a mapping": {"source": "a/one"},
    "rules[1].source.name: 'One_1' is not a valid name": {"source": {"namespace": "a", "name": "One_1"}},
    "rules[1].source.cluster: 'hub' is not a name in clusters": {
        "source": {**GOOD["source"], "cluster": "hub"}
    },
    "rules[1].destination: needs namespaces or namespace_selector": {"destination": {"name": "x"}},
    "rules[1].destination.namespace: is not an option. Did you mean namespaces?": {
        "destination": {"namespace": "b"}
    },
    "rules[1].destination.namespaces[0]: 'Team-*' can match no namespace": to(namespaces=["Team-*"]),
    "rules[1].destination.namespaces[0]: 'team-.*' can match no namespace": to(namespaces=["team-.*"]),
    "rules[1].destination.namespaces[1]: must be text, not a number; put it in quotes": to(
        namespaces=["b", 7]
    ),
    "rules[1].destination.namespaces: names the rule's own source": to(namespaces=["a"]),
    "rules[1].destination.name: '' is not a valid name": to(name=""),
    "rules[1].destination.namespace_selector: is not a label selector at 'tier in web'": to(
        namespace_selector="tier in web"
    ),
    "rules[1].destination.namespace_selector: is empty": to(namespace_selector=" "),
    "rules[1].include_keys: has no value": {"include_keys": None},
    "rules[1].destination.namespace_selector: has no value": to(namespace_selector=None),
    "rules[1].include_keys: is empty": {"include_keys": []},
    "rules[1].include_keys: is required to copy a Secret into a ConfigMap": to(kind="ConfigMap"),
    "rules[1].rename_keys: gives two keys the name 'b'": {
        "include_keys": ["a", "b"],
        "rename_keys": {"a": "b"},
    },
    "rules[1].labels.version: must be text, not a number": {"labels": {"version": 1.10}},
    "rules[1].labels: 'reconcile.kube/sync-set' is reserved": {"labels": {"reconcile.kube/sync-set": "x"}},
}
BAD_OPTIONS = {
    "sync_set: is required with prune": {"rules": [], "prune": True},
    "sync_set: is required with state: absent": {"state": "absent"},
    "sync_set: is empty": {"rules": [], "sync_set": ""},
    "rules: is required": {"sync_set": "x", "prune": True},
    "rules[0].destination.namespaces: 'b' is outside allowed_namespaces": {
        "rules": [GOOD],
        "allowed_namespaces": ["a"],
    },
    "rules: has 10,001 entries; the limit is 10,000": {"rules": [GOOD] * 10_001},
    "clusters[1].name: 'a' is also the name of clusters[0]": {
        "rules": [],
        "clusters": [{"name": "a"}, {"name": "a"}],
    },
    "clusters[0]: needs kubeconfig, context or host": {"rules": [], "clusters": [{"name": "a"}]},
}
CASES = {**{words: {"rules": [GOOD, {**GOOD, **rule}]} for words, rule in BAD_RULES.items()}, **BAD_OPTIONS}


@pytest.mark.parametrize("words", CASES)
def test_it_is_refused_without_a_request(cluster, module, words):
    with cluster.requests() as seen:
        result = module("resource_sync", CASES[words])

    assert result["msg"].startswith(words)
    assert (result["failed"], result["changed"], seen.all) == (True, False, [])
    assert result["conditions"][0]["status"] == "True"


def test_patterns_that_overlap_are_refused_before_any_write(world):
    _free, shared = world.namespace.many(2)
    world.add_secret()

    with world.cluster.requests() as seen:
        result = world.sync(world.rule(), world.rule([shared]))

    assert result["msg"].startswith(
        f"rules[1].destination: Secret {shared}/regcred is also a destination of rules[0]."
    )
    assert seen.writes == []


def test_a_cycle_is_refused_before_any_write(world):
    (team,) = world.namespace.many(1)
    world.add_secret()
    back = {**world.rule([world.source]), "source": {"namespace": team, "name": "regcred"}}

    with world.cluster.requests() as seen:
        result = world.sync(world.rule(), back, on_conflict="adopt")

    assert "rules[0], rules[1] form a cycle" in result["msg"]
    assert seen.writes == []


def test_an_unquoted_time_is_refused_and_not_respelt(playbook):
    rule = {**GOOD, "annotations": {"at": datetime.datetime(2026, 1, 2, 3, 4, 5)}}

    run = playbook([{"reconcile.kube.resource_sync": {"rules": [rule]}}])

    assert (
        run.results[0]["msg"]
        == "rules[0].annotations.at: must be text, but YAML read it as another type; put it in quotes."
    )


@pytest.mark.main_job
def test_a_role_variable_that_refers_to_an_undefined_one_does_not_count_as_unset(playbook):
    variables = {
        "resource_sync_rules": [],
        "resource_sync_allowed_namespaces": "{{ typo }}",
        "resource_sync_sync_set": "{{ omit }}",
    }
    role = {
        "ansible.builtin.import_role": {"name": "reconcile.kube.resource_sync", "rolespec_validate": False}
    }

    run = playbook([{**role, "vars": variables}])

    assert run.results[0]["msg"] == "resource_sync_allowed_namespaces: 'typo' is undefined."
