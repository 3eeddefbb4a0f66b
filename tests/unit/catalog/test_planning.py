"""Seeded histories of edits, damage and interrupted runs. The planners are pure, so a scope stands for the cluster."""

import copy
import itertools
import random

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils.catalog.absent import plan_removal
from ansible_collections.reconcile.kube.plugins.module_utils.catalog.job import Job
from ansible_collections.reconcile.kube.plugins.module_utils.catalog.manifests import read_manifests
from ansible_collections.reconcile.kube.plugins.module_utils.catalog.model import CATALOG_SOURCE, SERVICE_ACCOUNT
from ansible_collections.reconcile.kube.plugins.module_utils.catalog.planning.config_maps import ContentUse
from ansible_collections.reconcile.kube.plugins.module_utils.catalog.planning.registry import plan_registry
from ansible_collections.reconcile.kube.plugins.module_utils.catalog.planning.sources import plan_sources
from ansible_collections.reconcile.kube.plugins.module_utils.catalog.scope import Scope
from ansible_collections.reconcile.kube.plugins.module_utils.catalog.vetting import Vetting
from ansible_collections.reconcile.kube.plugins.module_utils.kube.resources import CONFIG_MAP

from integration.catalog.helpers import CONFIGMAP_OBJECTS, IMAGE_OBJECTS, content, source

POD_CONFIG = {
    "nodeSelector": [{}, {"pool": "infra"}],
    "memoryTarget": ["64Mi", "1.5Gi"],
    "tolerations": [[], [{"operator": "Exists"}]],
    "securityContextConfig": ["restricted"],
}
METADATA = {"a": ["1", "2"], "b": [""]}
FOREIGN = {SERVICE_ACCOUNT: "default", CONFIG_MAP: "theirs"}
_serial = itertools.count()


def some(rng, choices):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.4}


def random_job(rng, scope):
    name = rng.choice(["content", "other"])
    image = {"image": f"catalog:{rng.randrange(2)}", **some(rng, {"secrets": [["a"], ["b", "", "a"]]})}
    spec = rng.choice([{"configMap": name}, {"configMap": name}, image, image, {"address": "127.0.0.1:1"}])
    manifest = source(labels=some(rng, METADATA), annotations=some(rng, METADATA), grpcPodConfig=some(rng, POD_CONFIG), **spec)
    manifests = read_manifests("definition", [manifest, content(rng.choice("xy"), name=name)], "olm")
    mode = rng.choice(["standalone", "beside_olm", "olm"] if scope.has_crd else ["standalone"])
    job = Job(*manifests.catalogs.values(), scope, mode)
    Vetting(manifests, [], dict).vet(job)
    return job


def store(scope, changes, budget):
    """Makes writes in the order of their stages, until `budget` runs out. Returns how many it made."""
    assert not [change for change in changes if change.action in ("failed", "skipped")]
    writes = sorted((change for change in changes if change.writes), key=lambda change: change.stage)[:budget]
    for change in writes:
        scope.record([change])
        if stored := scope.get(change.ref):
            stored = scope.objects[change.ref.resource][change.ref.name] = copy.deepcopy(stored)
            stored["metadata"].setdefault("uid", f"uid-{next(_serial)}")
            stored["metadata"]["resourceVersion"] = str(next(_serial))
    return len(writes)


def run(job, budget=100):
    made = store(job.scope, plan_sources(job), budget)
    return made + store(job.scope, plan_registry(job, ContentUse(job.scope, [job.catalog])).changes, budget - made)


def ours(scope):
    found = ((kind, name, obj) for kind, named in scope.objects.items() for name, obj in named.items())
    return {f"{kind.kind}/{name}" for kind, name, obj in found if "reconcile.kube/module" in obj["metadata"].get("labels", {})}


def damage(rng, scope):
    targets = [(kind, name) for kind, named in scope.objects.items() for name in named if FOREIGN.get(kind) != name]
    for kind, name in rng.sample(targets, min(len(targets), rng.randrange(3))):
        obj = scope.objects[kind][name]
        if kind == CATALOG_SOURCE:
            obj["spec"]["priority"] = 9
        elif rng.random() < 0.5:
            del scope.objects[kind][name]
        elif "reconcile.kube/module" in obj["metadata"]["labels"]:
            obj["metadata"]["labels"].pop("olm.managed", None)
            obj.get("spec", {})["edited"] = True


@pytest.mark.parametrize("seed", range(60))
def test_a_finished_run_leaves_exactly_the_wanted_objects_and_nothing_to_do(seed):
    rng = random.Random(seed)
    scope = Scope("olm", {"metadata": {"name": "olm", "uid": "ns"}}, has_crd=rng.random() < 0.8)
    for kind, name in FOREIGN.items():
        scope.set_all(kind, [{"metadata": {"name": name, "namespace": "olm", "uid": name}}])
    foreign = {kind: copy.deepcopy(scope.objects[kind][name]) for kind, name in FOREIGN.items()}

    for _ in range(8):
        run(random_job(rng, scope), budget=rng.randrange(8))
        damage(rng, scope)
        job = random_job(rng, scope)
        run(job)
        assert run(job) == 0
        registry = {"configmap": CONFIGMAP_OBJECTS, "image": IMAGE_OBJECTS}[job.catalog.source_type] if job.runs_here else set()
        config_maps = {f"ConfigMap/{job.catalog.config_map}"} if job.catalog.config_map else set()
        assert ours(scope) == registry | config_maps | ({"CatalogSource/cat"} if scope.has_crd else set())

    for budget in (rng.randrange(8), 100):
        store(scope, plan_removal(job, ContentUse(scope, [])), budget)
    assert ours(scope) == set()
    assert {kind: scope.objects[kind][name] for kind, name in FOREIGN.items()} == foreign
