"""The steps of `state: absent`.

The CatalogSource and the Service go last. A later run finds the catalog by them, so it can finish the job.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from .._engine.change import DELETED, Change
from .._engine.names import first_few
from .._engine.pods import is_ready
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, DEPLOYMENT, NAMESPACE, POD, Obj, Ref, annotations_of, is_terminating
from . import metadata
from .changes import owner_reference, patch, refuse_removal, removal, remove_manifest
from .model import CATALOG_SOURCE, OLM_PASS_SECONDS, SERVICE, STANDALONE
from .plan_sources import release_config_maps
from .plan_status import plan_status
from .plan_versions import remove_part
from .rollout import is_our_pod
from .snapshot import Health, Namespace, Registry
from .step import Context, Step, fail, fail_unread, look_again
from .versions import digest_of


def refuse_foreign_sources(at: Context) -> Iterator[Step]:
    for registry in at.registries:
        namespace = registry.namespace
        # Garbage collection takes what a CatalogSource owns. Without one, we must be able to see every kind.
        unread_kind = None if registry.source else next(iter(namespace.forbidden.values()), None)
        if unread := namespace.failure or unread_kind:
            yield fail_unread(registry, unread)
        elif refusal := refuse_removal(registry.catalog.ref, registry.source, registry.on_conflict):
            yield Step(registry.advance(refusal=refusal, problem=Failure(refusal.reason, refusal.message)))


def protect_config_maps(at: Context) -> Iterator[Step]:
    """Gives a second owner to each ConfigMap that must stay, but would be collected with the CatalogSource.

    Removing OLM's owner reference would not do: OLM puts it back for as long as it sees the CatalogSource.
    """
    releases = (change for registry in at.active for change in release_config_maps(at, registry))
    deleted = {change.ref for change in releases if change.action == DELETED}
    for registry in at.active:
        owned = registry.namespace.config_maps_by_owner_uid[metadata.uid_of(registry.source)]
        if kept := [one for one in owned if Ref.of(CONFIG_MAP, one) not in deleted and not digest_of(one)]:
            yield Step(registry, [_protect(registry, config_map) for config_map in kept])


def delete_objects(at: Context) -> Iterator[Step]:
    missing: dict[str, list[str]] = {}
    for registry in at.registries:
        if registry.problem and not registry.refusal:
            continue
        changes = _plan_removal(at, registry)
        pods = [pod for pod in registry.pods if is_our_pod(pod) or metadata.is_owned_by(pod, registry.source)]
        if not changes and not pods:
            missing.setdefault(registry.catalog.namespace, []).append(registry.catalog.name)
        # A CatalogSource with a finalizer outlives its deletion, so the wait needs it read again.
        reads = registry.reads(CATALOG_SOURCE) if at.spec.waits and _finalizers(registry.source) else ()
        yield Step(registry.advance(stopping=frozenset(map(metadata.uid_of, pods))), changes, reads=reads)
    # A mistyped name or namespace must not look like a removal.
    for namespace, names in missing.items():
        hint = at.snapshot.what_exists(namespace)
        yield Step(warnings=[f"Not found, so not removed: {first_few(names)}. {hint}"])


def clear_status(at: Context) -> Iterator[Step]:
    """Someone else's CatalogSource stays, and must not go on naming the registry that we have removed."""
    for registry in at.registries:
        if registry.refusal and registry.mode == STANDALONE:
            yield Step(registry, [plan_status(registry, at.timestamp, removed=True)])


def let_olm_finish(at: Context) -> Iterator[Step]:
    """A pass of OLM that is under way may still tie a protected ConfigMap to the deleted CatalogSource."""
    for namespace in at.snapshot.namespaces.values():
        if _protected(namespace) and not (namespace.failure or at.spec.check_mode):
            reads = [(namespace.name, CATALOG_SOURCE), (namespace.name, CONFIG_MAP)]
            yield Step(pause=OLM_PASS_SECONDS, reads=reads)


def unprotect_config_maps(at: Context) -> Iterator[Step]:
    for namespace in () if at.spec.check_mode else at.snapshot.namespaces.values():
        protected = _protected(namespace)
        if protected and namespace.failure:
            yield Step(failures=[namespace.failure])
        elif protected:
            patch_for = partial(_unprotect, namespace)
            yield Step(changes=[patch(Ref.of(CONFIG_MAP, one), one, patch_for) for one in protected])


def await_removal(at: Context) -> Iterator[Step]:
    for registry in at.registries if at.spec.waits else ():
        obstacle = _what_remains(registry)
        if registry.problem or not (obstacle or registry.namespace.failure):
            continue
        if registry.namespace.failure:
            yield fail_unread(registry, registry.namespace.failure)
        elif at.timed_out:
            yield fail(registry, Failure(Reason.REGISTRY_SERVER_ERROR, at.spec.gave_up(obstacle)))
        else:
            kinds = [POD, CATALOG_SOURCE] if registry.source else [POD]
            yield look_again(registry, Health(), kinds, "waiting for pods to stop")


def _what_remains(registry: Registry) -> str:
    source = registry.source
    if source and (finalizers := _finalizers(source)) and is_terminating(source):
        return f"The CatalogSource is still held by the finalizers {', '.join(finalizers)}."
    ready = [pod for pod in registry.pods if is_ready(pod) and metadata.uid_of(pod) in registry.stopping]
    return f"The pod {ready[0]['metadata']['name']} has not stopped." if ready else ""


def _finalizers(source: Obj | None) -> list[str]:
    return (source["metadata"].get("finalizers") or []) if source else []


def _plan_removal(at: Context, registry: Registry) -> list[Change]:
    """If the CatalogSource is someone else's it stays, and only the registry that we ran for it goes."""
    catalog, refusal = registry.catalog, registry.refusal

    def belongs(obj: Obj) -> bool:
        return metadata.catalog_of(obj) == catalog.name

    found = {
        ref: live
        for ref in catalog.possible_objects
        if (live := registry.namespace.get(ref)) and belongs(live)
    }
    changes = [removal(ref, live, belongs) for ref, live in found.items() if ref.resource != SERVICE]
    needs = frozenset(ref for ref in found if ref.resource == DEPLOYMENT)
    changes += [remove_part(part, stage=1, needs=needs) for part in registry.stored_parts]
    if not refusal:
        changes += release_config_maps(at, registry, stage=1, needs=needs)
    needs = frozenset(change.ref for change in changes)
    if catalog.service in found:
        changes.append(removal(catalog.service, found[catalog.service], belongs, stage=2, needs=needs))
    if refusal:
        return [*changes, refusal]
    if registry.source:
        needs |= {catalog.service}
        changes.append(
            remove_manifest(catalog.ref, registry.source, registry.on_conflict, stage=3, needs=needs)
        )
    return changes


def _protect(registry: Registry, config_map: Obj) -> Change:
    namespace = registry.namespace

    def patch_for(live: Obj) -> Obj | None:
        if not metadata.is_owned_by(live, registry.source) or metadata.is_owned_by(live, namespace.obj):
            return None
        owners = [*metadata.owners(live), owner_reference(Ref(NAMESPACE, "", namespace.name), namespace.obj)]
        return {
            "metadata": {
                "ownerReferences": owners,
                "annotations": {metadata.KEPT_FROM: registry.catalog.name},
            }
        }

    message = "Kept, although OLM had tied it to the catalog."
    return patch(Ref.of(CONFIG_MAP, config_map), config_map, patch_for, bookkeeping=False, message=message)


def _protected(namespace: Namespace) -> list[Obj]:
    return [one for one in namespace.all(CONFIG_MAP) if metadata.KEPT_FROM in annotations_of(one)]


def _unprotect(namespace: Namespace, live: Obj) -> Obj | None:
    """The patch that drops the Namespace and deleted CatalogSources as owners, once none is terminating."""
    sources = {metadata.uid_of(source): source for source in namespace.all(CATALOG_SOURCE)}
    catalog, owners = annotations_of(live).get(metadata.KEPT_FROM), metadata.owners(live)
    going = any(is_terminating(sources[owner["uid"]]) for owner in owners if owner["uid"] in sources)
    if not catalog or going or namespace.get(Ref(CATALOG_SOURCE, namespace.name, catalog)):
        return None
    kinds = (NAMESPACE.kind, CATALOG_SOURCE.kind)
    kept = [owner for owner in owners if owner["kind"] not in kinds or owner["uid"] in sources]
    return {"metadata": {"ownerReferences": kept or None, "annotations": {metadata.KEPT_FROM: None}}}
