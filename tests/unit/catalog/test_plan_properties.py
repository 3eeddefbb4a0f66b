"""Seeded histories of edits, damage and interrupted runs, through the pure planner."""

import copy
import random

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.model import CATALOG_SOURCE
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import (
    CONFIG_MAP,
    SERVICE_ACCOUNT,
)

from integration.catalog.helpers import CONFIGMAP_OBJECTS, IMAGE_OBJECTS, content, source
from unit.catalog.walking import Walk, World

POD_CONFIG = {
    "nodeSelector": [{}, {"pool": "infra"}],
    "memoryTarget": ["64Mi", "1.5Gi"],
    "tolerations": [[], [{"operator": "Exists"}]],
    "securityContextConfig": ["restricted"],
}
METADATA = {"a": ["1", "2"], "b": [""]}
FOREIGN = {SERVICE_ACCOUNT: "default", CONFIG_MAP: "theirs"}


def some(rng, choices):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.4}


def random_walk(rng, world):
    name = rng.choice(["content", "other"])
    image = {"image": f"catalog:{rng.randrange(2)}", **some(rng, {"secrets": [["a"], ["b", "", "a"]]})}
    spec = rng.choice([{"configMap": name}, {"configMap": name}, image, image, {"address": "127.0.0.1:1"}])
    manifest = source(
        labels=some(rng, METADATA),
        annotations=some(rng, METADATA),
        grpcPodConfig=some(rng, POD_CONFIG),
        **spec,
    )
    manifests = [manifest, content(rng.choice("xy"), name=name)] if "configMap" in spec else [manifest]
    mode = rng.choice(["standalone", "beside_olm", "olm"] if world.has_crd else ["standalone"])
    return lambda **options: Walk(world, *manifests, mode=mode, wait=False, **options)


def finish(walk, budget=1000):
    """The writes of a run that goes through its pauses, and is killed after `budget` writes."""
    writes = walk.go(budget)
    while not walk.done and len(writes) < budget:
        walk.world.now = walk.plan.again_at
        writes += walk.go(budget - len(writes))
    assert walk.problems() == []
    return writes


def ours(world):
    found = ((kind, name, obj) for kind, named in world.objects.items() for name, obj in named.items())
    return {
        f"{kind.kind}/{name}"
        for kind, name, obj in found
        if "reconcile.kube/module" in obj["metadata"].get("labels", {})
    }


def damage(rng, world):
    targets = [
        (kind, name) for kind, named in world.objects.items() for name in named if FOREIGN.get(kind) != name
    ]
    for kind, name in rng.sample(targets, min(len(targets), rng.randrange(3))):
        obj = world.objects[kind][name]
        if kind == CATALOG_SOURCE:
            obj["spec"]["priority"] = 9
        elif rng.random() < 0.5:
            del world.objects[kind][name]
        elif "reconcile.kube/module" in obj["metadata"]["labels"]:
            obj["metadata"]["labels"].pop("olm.managed", None)
            obj.get("spec", {})["edited"] = True


@pytest.mark.parametrize("seed", range(60))
def test_a_finished_run_leaves_exactly_the_wanted_objects_and_nothing_to_do(seed):
    rng = random.Random(seed)
    world = World(has_crd=rng.random() < 0.8)
    foreign = {
        kind: copy.deepcopy(world.put(kind, {"metadata": {"name": name}})) for kind, name in FOREIGN.items()
    }

    for _ in range(8):
        finish(random_walk(rng, world)(), budget=rng.randrange(8))
        damage(rng, world)
        start = random_walk(rng, world)
        finish(start())
        again = start()
        assert finish(again) == []
        (registry,) = again.snapshot.registries
        catalog = registry.catalog
        objects = (
            {"configmap": CONFIGMAP_OBJECTS, "image": IMAGE_OBJECTS}[catalog.source_type]
            if registry.runs_here
            else set()
        )
        config_maps = {f"ConfigMap/{catalog.config_map}"} if catalog.config_map else set()
        copies = {name for name in ours(world) if name.startswith("ConfigMap/cat-")}
        assert len(copies) in ((1, 2, 3) if registry.version else (0,))
        sources = {"CatalogSource/cat"} if world.has_crd else set()
        assert ours(world) - copies == objects | config_maps | sources

    for budget in (rng.randrange(8), 1000):
        finish(start(removing=True), budget)
    assert ours(world) == set()
    assert {kind: world.objects[kind][name] for kind, name in FOREIGN.items()} == foreign
