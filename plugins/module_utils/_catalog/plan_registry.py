"""Plans a catalog's registry: the objects that it needs, and the removal of what an earlier version left."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .._engine.change import DELETED, UNCHANGED, UPDATED, Change, decide
from .._engine.ownership import conflict, owner_labels
from .._engine.pods import is_ready
from .._kube.resources import CONFIG_MAP, DEPLOYMENT, POD, Obj, Ref, annotations_of, labels_of
from . import metadata
from .changes import Wanted, ensure, is_obstacle, owner_reference, refuse_unmanaged, removal
from .deployment import DRAIN_SECONDS, wanted_deployment
from .health import BACKS_OFF, judge_rollout
from .manifests import as_manifest
from .model import ADDRESS, IMAGE, OLM, ROLE, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT
from .pinning import pinned, stored_pin, wanted_pin
from .plan_sources import plan_sources, release_config_maps
from .plan_versions import old_versions, remove_part, store_part, with_packages_diff
from .rollout import Rollout, config_map_of, earlier_versions, olm_rollout, our_rollout, was_edited
from .snapshot import Registry
from .step import Context, Step
from .supporting import Builder, supporting_objects
from .versions import part_ref


class RegistryPlan(NamedTuple):
    changes: list[Change]
    held: list[Change]  # These must wait, because the old version needs the objects and no other serves yet.


def preflight(at: Context) -> Iterator[Step]:
    """Finds the catalogs that are outdated. One that cannot have all its objects gets none of them."""
    claimed: dict[Ref, Change] = {}
    for registry in at.active:
        # Two catalogs may want one name, as my.cat and my-cat do for their Service. The first one gets it.
        refs = registry.catalog.possible_objects if claimed else []
        taken = [claimed[ref] for ref in refs if ref in claimed]
        trial = replace(registry, namespace=registry.namespace.after(taken)) if taken else registry
        planned = plan_registry(at, trial)
        changes = plan_sources(trial) + planned.changes
        if obstacles := [change for change in changes if is_obstacle(change)]:
            yield Step(registry, obstacles)
        elif planned.held or any(change.writes for change in changes):
            claimed.update((change.ref, change) for change in changes if change.writes)
            yield Step(registry.advance(outdated=True))
        else:
            yield Step(registry, notices=changes)


def write_registry(at: Context) -> Iterator[Step]:
    """Writes the Deployment and the objects around it. The old version's go once the new one serves."""
    for registry in at.outdated:
        # Check mode predicts the end of the wait, when the new version serves.
        changes, held = plan_registry(at, registry, assume_serving=at.spec.wait and at.spec.check_mode)
        progress = registry.progress
        olm_pods = [change for change in changes if change.action == DELETED and change.ref.resource == POD]
        ready = [change for change in olm_pods if is_ready(change.before or {})]
        if ready and registry.runs_here and not (progress.drained or at.spec.check_mode):
            # OLM's pod has no preStop pause, so it leaves the Service a while before it is deleted.
            detachments = [_detach(change) for change in ready]
            yield Step(registry.advance(drained=True), detachments, pause=DRAIN_SECONDS, repeat=True)
            continue
        just_written = {outcome.ref for outcome in progress.outcomes if outcome.writes}
        yield Step(
            registry.advance(outdated=False, pulled="", held=held, settled=False, awaited=None),
            changes,
            confirm=[ref for ref in registry.sources if ref not in just_written],
            reads=registry.reads(POD) if at.spec.waits and (olm_pods or progress.settled) else (),
        )


def _detach(deletion: Change) -> Change:
    def planner(live: Obj | None) -> Change:
        if metadata.uid_of(live) != metadata.uid_of(deletion.before) or not labels_of(live).get(
            metadata.OLM_CATALOG
        ):
            return Change(UNCHANGED, deletion.ref, live, bookkeeping=True)
        return Change(
            UPDATED,
            deletion.ref,
            live,
            patch={"metadata": {"labels": {metadata.OLM_CATALOG: ""}}},
            bookkeeping=True,
        )

    return decide(planner, deletion.before)


def plan_registry(at: Context, registry: Registry, *, assume_serving: bool = False) -> RegistryPlan:
    catalog = registry.catalog
    # To a check, a tag that is not pinned yet is no drift.
    pin = stored_pin(registry) if at.spec.checking else wanted_pin(registry)
    version = pinned(catalog.spec["image"], pin) if catalog.source_type == IMAGE else registry.content_digest
    history = earlier_versions(registry, version)
    unused, in_use = old_versions(at, registry)
    if assume_serving:
        unused, in_use = unused + in_use, []
    reads = _readable(registry, unused)
    parts, support, workload = _parts(registry), _support(registry, reads), []
    if registry.runs_here:
        deployment = _deployment(registry, parts + support, pin, history)
        workload = [
            deployment if any(part.writes for part in parts) else with_packages_diff(registry, deployment)
        ]
        rollout = our_rollout(registry, deployment.current)
    else:
        rollout = Rollout([], []) if catalog.source_type == ADDRESS else olm_rollout(registry)
    wanted = {*supporting_objects(catalog, reads), *(change.ref for change in workload)}
    leftovers = _leftovers(registry, wanted) + release_config_maps(
        at, registry, stage=2, needs=frozenset(wanted)
    )
    removals = [remove_part(part, stage=2, needs=frozenset(wanted)) for part in unused]
    held = [remove_part(part, bookkeeping=True) for part in in_use]
    if not registry.runs_here:  # The stored versions go after our Deployment.
        needs = frozenset([*wanted, catalog.deployment])
        leftovers += [remove_part(part, stage=3, needs=needs) for part in registry.stored_parts]
    if assume_serving or rollout.serving or not rollout.old_running:
        return RegistryPlan(parts + support + workload + leftovers + removals, held)
    # The old pod reads its ConfigMap again if its container restarts.
    old_reads = sorted({config_map_of(pod) for pod in rollout.old_running} - {"", *reads})
    interim = _support(registry, reads + old_reads) if old_reads else support
    narrowed = [
        change for change in support if old_reads and change.ref in (catalog.role, catalog.server_policy)
    ]
    return RegistryPlan(parts + interim + workload + removals, leftovers + narrowed + held)


def _readable(registry: Registry, unused: list[Obj]) -> list[str]:
    """The ConfigMaps that a ConfigMap source's server may read: every version that stays stored."""
    catalog = registry.catalog
    if not (catalog.config_map and registry.version):
        return [catalog.config_map] if catalog.config_map else []
    staying = {part["metadata"]["name"] for part in registry.stored_parts if part not in unused}
    return sorted({*staying, part_ref(catalog, registry.version.digest).name})


def _parts(registry: Registry) -> list[Change]:
    version, changes = registry.version, []
    for number, ref in enumerate(version.refs(registry.catalog) if version else ()):
        planner = partial(store_part, registry, number, partial(_ensure, registry, ref))
        changes.append(decide(planner, registry.namespace.get(ref)))
    return changes


def _belongs_to_catalog(registry: Registry, obj: Obj) -> bool:
    """Whether we made it for this catalog, or OLM made it for a CatalogSource that we have taken over."""
    if metadata.is_managed(obj):
        return metadata.catalog_of(obj) in (registry.catalog.name, "")
    if metadata.CATALOG in annotations_of(obj):
        return False  # We made it, and another manager has since put its name on it.
    taken_over = registry.mode != OLM or metadata.is_managed(registry.source)
    return taken_over and metadata.is_owned_by(obj, registry.source) and not metadata.has_other_manager(obj)


def _support(registry: Registry, config_maps: list[str]) -> list[Change]:
    builders = supporting_objects(registry.catalog, config_maps).items()
    if registry.mode == OLM:
        managed = [
            (ref, build)
            for ref, build in builders
            if metadata.catalog_of(registry.namespace.get(ref)) == registry.catalog.name
        ]
        return [
            decide(partial(_hand_over, registry, ref, build), registry.namespace.get(ref))
            for ref, build in managed
        ]
    return [
        decide(partial(_ensure, registry, ref, build), registry.namespace.get(ref)) for ref, build in builders
    ]


def _ensure(
    registry: Registry, ref: Ref, build: Builder, live: Obj | None, needs: frozenset[Ref] = frozenset()
) -> Change:
    catalog = registry.catalog
    if live and not _belongs_to_catalog(registry, live):
        if other := metadata.catalog_of(live):
            return conflict(
                ref, live, registry.on_conflict, f"It serves the catalog {other}; rename one of the two."
            )
        if refusal := refuse_unmanaged(ref, live, registry.on_conflict):
            return refusal
    wanted = build(live)
    labels = {
        **wanted.labels,
        **owner_labels(metadata.MODULE),
        metadata.OLM_MANAGED: "true",
        metadata.CATALOG: catalog.name,
    }
    annotations = {**wanted.annotations, metadata.CATALOG: catalog.name}
    if not registry.namespace.has_crd and ref.resource in (DEPLOYMENT, SERVICE):
        annotations[metadata.MANIFEST] = metadata.encode(as_manifest(catalog))
    owner = owner_reference(catalog.ref, registry.source, controller=ref.resource == DEPLOYMENT)
    wanted = wanted._replace(labels=labels, annotations=annotations, owner=owner)
    return ensure(ref, live, wanted, registry.on_conflict, stage=1 if needs else 0, needs=needs)


def _hand_over(registry: Registry, ref: Ref, build: Builder, live: Obj | None) -> Change:
    """Leaves the object to OLM. OLM never corrects one that it finds, so this last write must."""
    if metadata.catalog_of(live) != registry.catalog.name:
        return Change(UNCHANGED, ref, live)
    wanted = build(live)
    labels = {**wanted.labels, metadata.OLM_MANAGED: "true"}
    owner = owner_reference(registry.catalog.ref, registry.source)
    return ensure(ref, live, Wanted(wanted.fields, labels, {}, owner, wanted.recreate), registry.on_conflict)


def _deployment(registry: Registry, support: list[Change], pin: str, history: list[str]) -> Change:
    ref, observed = registry.catalog.deployment, registry.deployment
    restart = (
        str(observed["metadata"].get("generation", ""))
        if observed and _needs_new_pod(registry, observed, support)
        else ""
    )
    needs = frozenset(change.ref for change in support)
    return decide(
        partial(
            _ensure,
            registry,
            ref,
            lambda live: wanted_deployment(registry, live, restart, pin, history),
            needs=needs,
        ),
        observed,
    )


def _needs_new_pod(registry: Registry, deployment: Obj, support: list[Change]) -> bool:
    rollout = our_rollout(registry, deployment)
    # Where the runtime gives no digest to pin, a new pod is what pulls a tag that has moved.
    if (registry.progress.pulled and "@" not in registry.progress.pulled) or was_edited(rollout):
        return True
    # This run may have fixed what made the pod fail, and Kubernetes would back off for up to five minutes.
    needed = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING, CONFIG_MAP)
    mended = any(change.writes and change.ref.resource in needed for change in support)
    diagnosis = judge_rollout(rollout, registry.namespace, 0) if mended else None
    return diagnosis is not None and diagnosis.reason in BACKS_OFF


def _leftovers(registry: Registry, wanted: set[Ref]) -> list[Change]:
    catalog, belongs = registry.catalog, partial(_belongs_to_catalog, registry)
    found = [(ref, registry.namespace.get(ref)) for ref in catalog.possible_objects if ref not in wanted]
    if registry.mode != OLM or catalog.source_type == ADDRESS:
        # The label is empty on OLM's polling pod, and on a pod that we have taken out of the Service.
        pods = [*registry.pods, *registry.namespace.pods("")]
        found += [(Ref.of(POD, pod), pod) for pod in pods if metadata.is_owned_by(pod, registry.source)]
    order = {"stage": 2, "needs": frozenset(wanted)}
    return [removal(ref, live, belongs, **order) for ref, live in found if live and belongs(live)]
