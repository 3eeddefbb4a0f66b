"""Plans a catalog's registry: the objects that it needs, and the removal of what an earlier version left."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .._engine.change import DELETED, Change, decide
from .._engine.pods import is_leaving, is_ready
from .._kube.resources import CONFIG_MAP, DEPLOYMENT, POD, SERVICE_ACCOUNT, Obj, Ref, labels_of
from . import metadata
from .changes import belongs_to_catalog, ensure_for_catalog, is_obstacle, patch, removal
from .comparing import content_digest
from .deployment import DRAIN_SECONDS, wanted_deployment
from .health import assess, back_off_cause, olm_rollout
from .model import ADDRESS, IMAGE, OLM, REPLICA_SET, ROLE, ROLE_BINDING
from .plan_sources import plan_sources, release_config_maps
from .plan_versions import (
    earlier_versions,
    old_versions,
    remove_part,
    store_version,
    stored_pin,
    wanted_pin,
    with_packages_diff,
)
from .rollout import Rollout, config_map_of, pinned, reads_users_config_map, rollout_of, was_edited
from .snapshot import Registry
from .step import Context, Step, look_again
from .supporting import plan_support, supporting_objects
from .versions import copy_of, part_ref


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


def move_to_stored_content(at: Context) -> Iterator[Step]:
    """Moves a pod of release 0.1.0 off the user's ConfigMap before new content is written there.

    Otherwise a failed update would leave the old pod with nothing good to read when it starts again.
    """
    for registry in at.outdated if at.spec.waits else ():
        live, served = registry.namespace.get(registry.catalog.content), registry.served_content
        if not (registry.version and live and content_digest(live) == served != registry.content_digest):
            continue
        if reads_users_config_map(registry.template):
            if registry.rollout.serving:
                as_it_is = replace(
                    registry, content_digest=served, version=copy_of(served, live["data"]), update=None
                )
                yield Step(
                    registry, plan_registry(at, as_it_is).changes, confirm=registry.sources, repeat=True
                )
        elif any(reads_users_config_map(pod) and not is_leaving(pod) for pod in registry.pods):
            health = assess(registry, at.now)
            if not (at.timed_out or (health.diagnosis and health.diagnosis.final)):
                yield look_again(registry, health, [POD, REPLICA_SET, DEPLOYMENT], "waiting for catalogs")


def write_registry(at: Context) -> Iterator[Step]:
    """Writes the Deployment and the objects around it. The old version's go once the new one serves."""
    for registry in at.outdated:
        # Check mode predicts the end of the wait, when the new version serves.
        changes, held = plan_registry(at, registry, assume_serving=at.spec.wait and at.spec.check_mode)
        olm_pods = [change for change in changes if change.action == DELETED and change.ref.resource == POD]
        ready = [change for change in olm_pods if is_ready(change.before or {})]
        if ready and registry.runs_here and not (registry.drained or at.spec.check_mode):
            # OLM's pod has no preStop pause, so it leaves the Service a while before it is deleted.
            detachments = [_detach(change) for change in ready]
            yield Step(registry.advance(drained=True), detachments, pause=DRAIN_SECONDS, repeat=True)
            continue
        just_written = {outcome.ref for outcome in registry.outcomes if outcome.writes}
        yield Step(
            registry.advance(outdated=False, pulled="", held=held, settled=False, awaited=None),
            changes,
            confirm=[ref for ref in registry.sources if ref not in just_written],
            reads=registry.reads(POD) if at.spec.waits and (olm_pods or registry.settled) else (),
        )


def _detach(deletion: Change) -> Change:
    def patch_for(live: Obj) -> Obj | None:
        is_same_pod = metadata.uid_of(live) == metadata.uid_of(deletion.before)
        in_service = is_same_pod and labels_of(live).get(metadata.OLM_CATALOG)
        return {"metadata": {"labels": {metadata.OLM_CATALOG: ""}}} if in_service else None

    return patch(deletion.ref, deletion.before, patch_for)


def plan_registry(at: Context, registry: Registry, *, assume_serving: bool = False) -> RegistryPlan:
    catalog = registry.catalog
    unused, in_use = old_versions(at, registry)
    if assume_serving:
        unused, in_use = unused + in_use, []
    reads = _readable(registry, unused)
    parts, support, workload = store_version(registry), plan_support(registry, reads), []
    if registry.runs_here:
        deployment = _deployment(at, registry, parts + support)
        # The first part that is written shows the change of packages, or else the Deployment does.
        workload = [
            deployment if any(part.writes for part in parts) else with_packages_diff(registry, deployment)
        ]
        rollout = rollout_of(deployment.current, registry.replica_sets, registry.pods)
    else:
        rollout = Rollout([], []) if catalog.source_type == ADDRESS else olm_rollout(registry)
    wanted = frozenset([*supporting_objects(catalog), *(change.ref for change in workload)])
    leftovers = _leftovers(registry, wanted) + release_config_maps(at, registry, stage=2, needs=wanted)
    if not registry.runs_here:  # The stored versions go after our Deployment.
        needs = wanted | {catalog.deployment}
        leftovers += [remove_part(part, stage=3, needs=needs) for part in registry.stored_parts]
    removals = [remove_part(part, stage=2, needs=wanted) for part in unused]
    held = [remove_part(part, bookkeeping=True) for part in in_use]
    if assume_serving or rollout.serving or not rollout.old_running:
        return RegistryPlan(parts + support + workload + leftovers + removals, held)
    # The old pod reads its ConfigMap again if its container restarts, so it must keep that right.
    if old_reads := sorted({config_map_of(pod) for pod in rollout.old_running} - {"", *reads}):
        leftovers += [change for change in support if change.ref in (catalog.role, catalog.server_policy)]
        support = plan_support(registry, reads + old_reads)
    return RegistryPlan(parts + support + workload + removals, leftovers + held)


def _readable(registry: Registry, unused: list[Obj]) -> list[str]:
    """The ConfigMaps that a ConfigMap source's server may read: every version that stays stored."""
    catalog = registry.catalog
    if not (catalog.config_map and registry.version):
        return [catalog.config_map] if catalog.config_map else []
    staying = {part["metadata"]["name"] for part in registry.stored_parts if part not in unused}
    return sorted({*staying, part_ref(catalog, registry.version.digest).name})


def _deployment(at: Context, registry: Registry, support: list[Change]) -> Change:
    catalog, observed = registry.catalog, registry.deployment
    # To a check, a tag that is not pinned yet is no drift.
    pin = stored_pin(registry) if at.spec.checking else wanted_pin(registry)
    version = pinned(catalog.spec["image"], pin) if catalog.source_type == IMAGE else registry.content_digest
    restart = (
        str(observed["metadata"].get("generation", ""))
        if observed and _needs_new_pod(registry, support)
        else ""
    )
    build = partial(
        wanted_deployment, registry, restart=restart, pin=pin, history=earlier_versions(registry, version)
    )
    needs = frozenset(change.ref for change in support)
    return decide(partial(ensure_for_catalog, registry, catalog.deployment, build, needs=needs), observed)


def _needs_new_pod(registry: Registry, support: list[Change]) -> bool:
    # Where the runtime gives no digest to pin, a new pod is what pulls a tag that has moved.
    if (registry.pulled and "@" not in registry.pulled) or was_edited(registry.rollout):
        return True
    # This run may have fixed what made the pod fail, and Kubernetes would back off for up to five minutes.
    needed = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING, CONFIG_MAP)
    mended = any(change.writes and change.ref.resource in needed for change in support)
    return mended and bool(back_off_cause(registry))


def _leftovers(registry: Registry, wanted: frozenset[Ref]) -> list[Change]:
    catalog, belongs = registry.catalog, partial(belongs_to_catalog, registry)
    found = [(ref, registry.namespace.get(ref)) for ref in catalog.possible_objects if ref not in wanted]
    if registry.mode != OLM or catalog.source_type == ADDRESS:
        # The label is empty on OLM's polling pod, and on a pod that we have taken out of the Service.
        pods = [*registry.pods, *registry.namespace.pods[""]]
        found += [(Ref.of(POD, pod), pod) for pod in pods if metadata.is_owned_by(pod, registry.source)]
    return [
        removal(ref, live, belongs, stage=2, needs=wanted) for ref, live in found if live and belongs(live)
    ]
