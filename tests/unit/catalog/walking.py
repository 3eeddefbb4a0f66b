"""Walks the catalog's pure planner through a run, with objects in memory in place of a cluster."""

import copy
import itertools
from dataclasses import replace
from datetime import UTC, datetime

from ansible_collections.reconcile.kube.plugins.module_utils._catalog.manifests import (
    Manifests,
    read_manifests,
)
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.model import REPLICA_SET
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.plan import plan
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.resolve import (
    Cluster,
    Resolver,
    existing_catalogs,
)
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.resolve_update import (
    Subscriptions,
    UpdateReads,
)
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.snapshot import (
    Inspection,
    Namespace,
    Snapshot,
)
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.spec import Spec
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.step import remember
from ansible_collections.reconcile.kube.plugins.module_utils._engine.times import format_time
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import (
    CONFIG_MAP,
    DEPLOYMENT,
    POD,
)

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def merged(obj, patch):
    if not isinstance(patch, dict):
        return patch
    both = {**(obj or {}), **{key: merged((obj or {}).get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in both.items() if value is not None}


class World:
    """The namespace olm, and a clock. Tests play the controllers and the kubelet."""

    def __init__(self, has_crd=True):
        self.objects, self.has_crd, self.now = {}, has_crd, 2_000_000_000.0
        self.packages = ["widget"]  # What any pod answers.
        self._serial = itertools.count()

    def all(self, kind):
        return list(self.objects.get(kind, {}).values())

    def put(self, kind, obj):
        created = format_time(datetime.fromtimestamp(self.now, UTC))
        defaults = {"namespace": "olm", "uid": f"uid-{next(self._serial)}", "creationTimestamp": created}
        obj = copy.deepcopy(obj)
        obj["metadata"] = {**defaults, **obj["metadata"], "resourceVersion": str(next(self._serial))}
        if kind == DEPLOYMENT:
            obj["metadata"]["generation"] = obj["metadata"].get("generation", 0) + 1
        self.objects.setdefault(kind, {})[obj["metadata"]["name"]] = obj
        return obj

    def delete(self, kind, obj):
        del self.objects[kind][obj["metadata"]["name"]]

    def start_pod(self, status=READY):
        """A ReplicaSet and a pod for the Deployment's present template."""
        (deployment,) = self.all(DEPLOYMENT)
        template = deployment["spec"]["template"]
        owned = {**template["metadata"], "name": f"cat-{next(self._serial)}"}
        meta = {**owned, "ownerReferences": [{"uid": deployment["metadata"]["uid"]}]}
        replica_set = self.put(REPLICA_SET, {"metadata": meta, "spec": {"template": template}})
        meta = {**owned, "ownerReferences": [{"uid": replica_set["metadata"]["uid"]}]}
        return self.put(POD, {"metadata": meta, "spec": template["spec"], "status": status})

    def config_maps(self, refs):
        return [self.objects.get(CONFIG_MAP, {}).get(ref.name, {}) for ref in refs]

    def read(self):
        obj = {"metadata": {"name": "olm", "uid": "namespace"}}
        return Namespace("olm", obj, copy.deepcopy(self.objects), self.has_crd)

    def write(self, change):
        kind = change.ref.resource
        if change.action == "deleted":
            self.delete(kind, change.before)
            return change
        obj = merged(self.objects[kind][change.ref.name], change.patch) if change.patch else change.after
        return replace(change, stored=copy.deepcopy(self.put(kind, obj)))


class Walk:
    """One run. Like the real one, it sees others' changes only in the kinds that it asks to read again."""

    def __init__(self, world, *manifests, **options):
        parsed = read_manifests("definition", list(manifests), "olm") if manifests else Manifests()
        self.world, self.spec = world, Spec(parsed, has_manifests=bool(manifests), **options)
        reads = UpdateReads(world.config_maps, lambda _namespace: Subscriptions())
        namespace, resolver = world.read(), Resolver(self.spec, Cluster(dict), reads)
        existing = {"olm": existing_catalogs(namespace, parsed.catalogs)}
        registries = [
            resolver.resolve(catalog, namespace, existing["olm"].get(catalog.name))
            for catalog in (parsed.catalogs or existing["olm"]).values()
        ]
        self.snapshot = Snapshot({"olm": namespace}, registries, existing)
        self.plan, self.outcomes = None, []

    @property
    def done(self):
        return self.plan.again_at is None

    def go(self, budget=1000):
        """Runs until the next pause, the end, or `budget` writes. Returns the writes, in their order."""
        writes = []
        while True:
            self._observe()
            self.plan = plan(self.spec, self.snapshot, self.world.now)
            if self.done or self.plan.again_at > self.world.now:
                return writes
            made = {}
            for change in sorted((one for one in self.plan.changes if one.writes), key=lambda one: one.stage):
                if len(writes) == budget:
                    return writes
                made[change] = change if self.spec.check_mode else self.world.write(change)
                writes.append(f"{change.action} {change.ref.resource.kind}/{change.ref.name}")
            outcomes = [made.get(change, change) for change in self.plan.changes]
            self.outcomes += outcomes
            self.snapshot = remember(self.snapshot, self.plan, outcomes, self.world.now)

    def after(self, seconds):
        self.world.now += seconds
        return self.go()

    def problems(self):
        return [(one.action, one.reason) for one in self.outcomes if one.action in ("failed", "skipped")]

    def _observe(self):
        snapshot = self.snapshot
        if (snapshot.resume_at or 0) > self.world.now:
            return
        known, fresh = snapshot.namespaces["olm"], self.world.read().objects
        objects = {**known.objects, **{kind: fresh.get(kind, {}) for _name, kind in snapshot.to_read}}
        registries = [
            replace(one, inspection=Inspection(packages=self.world.packages))
            if one.catalog.ref in snapshot.to_inspect
            else one
            for one in snapshot.registries
        ]
        snapshot = replace(snapshot, registries=registries, resume_at=None, to_read=frozenset())
        self.snapshot = snapshot.with_namespaces({"olm": replace(known, objects=objects)})
