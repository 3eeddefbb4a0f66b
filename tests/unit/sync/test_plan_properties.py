"""Seeded random rules over random clusters: what must hold of any plan."""

import base64
import copy
import itertools
import random

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._runner import validate
from ansible_collections.reconcile.kube.plugins.module_utils.engine.change import DELETED
from ansible_collections.reconcile.kube.plugins.module_utils.kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.module_utils.kube.resources import CONFIG_MAP, SECRET, Ref
from ansible_collections.reconcile.kube.plugins.module_utils.sync import marks
from ansible_collections.reconcile.kube.plugins.module_utils.sync.namespaces import Namespaces
from ansible_collections.reconcile.kube.plugins.module_utils.sync.observe import Observed
from ansible_collections.reconcile.kube.plugins.module_utils.sync.options import SYNC_OPTIONS
from ansible_collections.reconcile.kube.plugins.module_utils.sync.plan import plan_copies
from ansible_collections.reconcile.kube.plugins.module_utils.sync.prune import plan_prunes
from ansible_collections.reconcile.kube.plugins.module_utils.sync.rules import parse_request
from ansible_collections.reconcile.kube.plugins.module_utils.sync.targets import expand

NAMESPACES = ["a1", "a2", "b1", "b2"]
NAMES = ["one", "two", "three"]
KEYS = ["x", "y", "z"]
UIDS = itertools.count()


def some(rng, items, least=0):
    return rng.sample(items, rng.randint(least, len(items)))


def random_object(rng, ref):
    data = {key: rng.choice(["", "1", "2"]) for key in some(rng, KEYS, 1)}
    metadata = {"namespace": ref.namespace, "name": ref.name, "uid": str(next(UIDS))}
    obj = {"metadata": {**metadata, "labels": dict.fromkeys(some(rng, KEYS), "theirs")}, "data": data}
    if ref.resource == SECRET:
        obj.update(
            type=rng.choice(["Opaque", "custom"]), data={k: base64.b64encode(v.encode()).decode() for k, v in data.items()}
        )
    return {**obj, "immutable": True} if rng.random() < 0.2 else obj


def random_rule(rng):
    destination = rng.choice(
        [{"namespaces": some(rng, [*NAMESPACES, "gone"])}, {"namespaces": ["a*"]}, {"namespace_selector": "n=1"}]
    )
    return {
        "kind": rng.choice(["Secret", "ConfigMap"]),
        "state": rng.choice(["present"] * 6 + ["absent"]),
        "source": {"namespace": rng.choice(NAMESPACES), "name": rng.choice(NAMES)},
        "destination": {**destination, "name": rng.choice(NAMES), "kind": rng.choice([None, None, "Secret"])},
        **rng.choice([{}, {}, {"include_keys": ["x"]}]),
        "rename_keys": rng.choice([None, None, {"x": "w"}]),
        "labels": dict.fromkeys(some(rng, KEYS), "ours"),
        "copy_labels": rng.choice([None, ["*"]]),
        "on_conflict": rng.choice(["fail", "skip", "adopt"]),
        "on_missing_source": rng.choice(["fail", "keep", "delete"]),
    }


def plan(request, state):
    namespaces = {"": Namespaces({name: {"metadata": {"labels": {"n": name[1]}}} for name in NAMESPACES}, complete=True)}
    targets = expand(request, namespaces)
    read = [*targets.rule_for, *(rule.reads for rule in request.rules if rule.reads)]
    inventory = {ref: obj for ref, obj in state.items() if marks.is_copy(ref, obj) and marks.sync_set_of(obj) == request.sync_set}
    observed = Observed({ref: state.get(ref) for ref in read}, namespaces, targets, inventory)
    copies = plan_copies(request, observed)
    return targets, [*copies.changes.values(), *plan_prunes(request, observed, copies)]


def carried_out(changes, state):
    state, broken = dict(state), set()
    for change in sorted(changes, key=lambda change: (change.writes, change.stage)):
        if change.action == "failed" or broken & change.needs:
            broken.add(change.ref)
        elif change.action == DELETED:
            del state[change.ref]
        elif change.writes:
            state[change.ref] = {**change.after, "metadata": {"uid": str(next(UIDS)), **change.after["metadata"]}}
    return state


@pytest.mark.parametrize("seed", range(20))
def test_a_plan_converges_and_touches_only_what_it_may(seed):
    rng = random.Random(seed)
    refs = [Ref(*place) for place in itertools.product((SECRET, CONFIG_MAP), NAMESPACES, NAMES)]
    writes = 0
    for step in range(200):
        if step % 10 == 0:
            state = {ref: random_object(rng, ref) for ref in refs if rng.random() < 0.5}
        options = {"rules": [random_rule(rng) for _ in range(rng.randint(1, 4))], "sync_set": rng.choice("st"), "prune": True}
        before = copy.deepcopy(state)
        try:
            request = parse_request(validate(SYNC_OPTIONS, options))
            targets, changes = plan(request, state)
        except InvalidInput:
            continue
        assert state == before, "planning changed what it observed"
        for change in changes:
            rule, found = targets.rule_for.get(change.ref), before.get(change.ref)
            if change.writes and found and not (rule and rule.on_conflict == "adopt"):
                assert marks.sync_set_of(found) == request.sync_set
            if change.writes and not rule:
                assert change.action == DELETED
                assert change.ref not in {other.reads for other in request.rules}
            writes += change.writes

        state = carried_out(changes, state)

        assert carried_out(plan(request, state)[1], state) == state, options
    assert writes > 50
