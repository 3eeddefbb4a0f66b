"""Seeded random rules over random clusters: what must hold of any plan."""

import base64
import copy
import itertools
import random
from contextlib import suppress
from dataclasses import replace

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.change import DELETED
from ansible_collections.reconcile.kube.plugins.module_utils._engine.read import Reader
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import (
    CONFIG_MAP,
    NAMESPACE,
    SECRET,
    Ref,
)
from ansible_collections.reconcile.kube.plugins.module_utils._runner import validate
from ansible_collections.reconcile.kube.plugins.module_utils._sync import metadata
from ansible_collections.reconcile.kube.plugins.module_utils._sync.destinations import independent_scopes
from ansible_collections.reconcile.kube.plugins.module_utils._sync.observe import Clusters, observe
from ansible_collections.reconcile.kube.plugins.module_utils._sync.plan import plan_copies
from ansible_collections.reconcile.kube.plugins.module_utils._sync.plan_prune import (
    needs_whole_plan,
    plan_prunes,
)
from ansible_collections.reconcile.kube.plugins.module_utils._sync.spec import SYNC_OPTIONS, parse_spec

NAMESPACES = ["a1", "a2", "b1", "b2"]
NAMES = ["one", "two", "three"]
KEYS = ["x", "y", "z"]
REFS = [Ref(*place) for place in itertools.product((SECRET, CONFIG_MAP), NAMESPACES, NAMES)]
UIDS = itertools.count()


def some(rng, items, least=0):
    return rng.sample(items, rng.randint(least, len(items)))


def random_object(rng, ref):
    data = {key: rng.choice(["", "1", "2"]) for key in some(rng, KEYS, 1)}
    identity = {"namespace": ref.namespace, "name": ref.name, "uid": str(next(UIDS))}
    obj = {"metadata": {**identity, "labels": dict.fromkeys(some(rng, KEYS), "theirs")}, "data": data}
    if ref.resource == SECRET:
        obj.update(
            type=rng.choice(["Opaque", "custom"]),
            data={k: base64.b64encode(v.encode()).decode() for k, v in data.items()},
        )
    return {**obj, "immutable": True} if rng.random() < 0.2 else obj


def random_rule(rng):
    destination = rng.choice(
        [
            {"namespaces": some(rng, [*NAMESPACES, "gone"])},
            {"namespaces": ["a*"]},
            {"namespace_selector": "n=1"},
        ]
    )
    sources = [{"namespace": rng.choice(NAMESPACES), "name": rng.choice(NAMES)} for _ in range(2)]
    return {
        "kind": rng.choice(["Secret", "ConfigMap"]),
        "state": rng.choice(["present"] * 6 + ["absent"]),
        "sources": rng.choice([sources[:1]] * 4 + [sources, [sources[0], {"data": {"x": "1"}}]]),
        "destination": {**destination, "name": rng.choice(NAMES), "kind": rng.choice([None, None, "Secret"])},
        **rng.choice([{}, {}, {"include_keys": ["x"]}]),
        "rename_keys": rng.choice([None, None, {"x": "w"}]),
        "labels": dict.fromkeys(some(rng, KEYS), "ours"),
        "copy_labels": rng.choice([None, ["*"]]),
        "on_conflict": rng.choice(["fail", "skip", "adopt"]),
        "on_missing_source": rng.choice(["fail", "keep", "delete"]),
    }


class Cache(Reader):
    """Objects in memory, as a reader that is backed by watches has them."""

    concurrency = 1

    def __init__(self, objects):
        self._objects = objects

    def get(self, ref):
        return self._objects.get(ref)

    def list(self, resource, namespace="", *, labels="", keep, **_options):
        wanted = {tuple(term.split("=")) for term in labels.split(",") if term}
        found = (
            obj
            for ref, obj in self._objects.items()
            if ref.resource == resource and namespace in ("", ref.namespace)
        )
        kept = (keep(obj) for obj in found if wanted <= obj["metadata"]["labels"].items())
        return [obj for obj in kept if obj]


def namespace(name, label):
    return {Ref(NAMESPACE, "", name): {"metadata": {"name": name, "labels": {"n": label}}}}


def random_cluster(rng):
    state = {ref: random_object(rng, ref) for ref in REFS if rng.random() < 0.5}
    for name in NAMESPACES:
        state.update(namespace(name, name[1]))
    return state


def observe_and_plan(spec, state, scope):
    snapshot, _ = observe(spec, Clusters(lambda _cluster: Cache(state)), scope)
    return snapshot, plan_copies(spec, snapshot)


def plan(spec, state):
    snapshot, copies = observe_and_plan(spec, state, {"": None})
    prunes = [replace(change, stage=len(spec.rules)) for change in plan_prunes(spec, snapshot, copies)]
    return snapshot.destinations, [*copies.changes.values(), *prunes]


def carried_out(changes, state):
    state, broken = dict(state), set()
    for change in sorted(changes, key=lambda change: (change.writes, change.stage)):
        if change.action == "failed" or broken & change.needs:
            broken.add(change.ref)
        elif change.action == DELETED:
            del state[change.ref]
        elif change.writes:
            state[change.ref] = {
                **change.after,
                "metadata": {"uid": str(next(UIDS)), **change.after["metadata"]},
            }
    return state


@pytest.mark.parametrize("seed", range(20))
def test_a_plan_converges_and_touches_only_what_it_may(seed):
    rng = random.Random(seed)
    writes = 0
    for step in range(200):
        if step % 10 == 0:
            state = random_cluster(rng)
        options = {
            "rules": [random_rule(rng) for _ in range(rng.randint(1, 4))],
            "sync_set": rng.choice("st"),
            "prune": True,
        }
        before = copy.deepcopy(state)
        try:
            spec = parse_spec(validate(SYNC_OPTIONS, options))
            destinations, changes = plan(spec, state)
        except InvalidInput:
            continue
        assert state == before, "planning changed what it observed"
        for change in changes:
            rule, found = destinations.rule_for.get(change.ref), before.get(change.ref)
            if change.writes and found and not (rule and rule.on_conflict == "adopt"):
                assert metadata.sync_set_of(found) == spec.sync_set
            if change.writes and not rule:
                assert change.action == DELETED
                assert change.ref not in spec.reads
            writes += change.writes

        state = carried_out(changes, state)

        assert carried_out(plan(spec, state)[1], state) == state, options
    assert writes > 50


def random_event(rng, state):
    """Changes one object in `state`, and returns its address."""
    if rng.random() < 0.4:
        event = namespace(rng.choice([*NAMESPACES, "a3", "gone", "apart", "aprat"]), rng.choice("12"))
        state.update(event)
        return next(iter(event))
    ref = rng.choice(REFS)
    old, new = state.pop(ref, None), random_object(rng, ref)
    if rng.random() < 0.6:
        state[ref] = {**new, "metadata": old["metadata"]} if old else new
    return ref


def decisions(changes):
    return {change.ref: (change.action, change.reason, change.after, change.needs) for change in changes}


@pytest.mark.parametrize("seed", range(4))
def test_a_narrowed_plan_equals_the_whole_plan_there_and_misses_nothing(seed):
    rng, narrowed_writes = random.Random(seed), 0
    for _ in range(60):
        rules = [random_rule(rng) for _ in range(rng.randint(1, 3))]
        rules[0]["destination"]["exclude"] = rng.choice([None, ["aprat"]])
        state = random_cluster(rng)
        with suppress(InvalidInput):
            spec = parse_spec(validate(SYNC_OPTIONS, {"rules": rules, "sync_set": "s", "prune": True}))
            for _ in range(12):
                state = carried_out(plan(spec, state)[1], state)
                destinations, before = plan(spec, state)
                if destinations.withheld or any(change.ref not in destinations.rule_for for change in before):
                    break  # The next run would not be narrowed.
                (scope,) = independent_scopes(spec, {random_event(rng, state)})
                snapshot, narrow = observe_and_plan(spec, state, scope)
                if scope[""] is None or needs_whole_plan(spec, snapshot, narrow):
                    continue
                destinations, whole = plan(spec, state)
                inside = [change for change in whole if change.ref.namespace in scope[""]]
                assert decisions(narrow.changes.values()) == decisions(inside), rules
                outside = (change for change in whole if change not in inside)
                assert decisions(outside) == decisions(
                    one for one in before if one.ref.namespace not in scope[""]
                )
                assert not destinations.withheld
                narrowed_writes += any(change.writes for change in inside)
    assert narrowed_writes > 3
