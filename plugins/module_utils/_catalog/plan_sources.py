"""The steps that write what users give us: the content ConfigMap and the CatalogSource."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from .._engine.change import UNCHANGED, Change, decide
from .._kube.resources import CONFIG_MAP, Obj, Ref, annotations_of
from . import metadata
from .changes import Wanted, annotate, ensure, manifest_metadata, refuse_unmanaged, removal
from .comparing import admitted_content, admitted_spec, as_olm_writes, content_digest, olms_image
from .health import olm_status
from .manifests import KEPT_BESIDE_OLM, as_manifest
from .model import ADDRESS, BESIDE_OLM, EMPTY_ICON, FILES, IMAGE_TEMPLATE, OLM, OLM_PASS_SECONDS, Catalog
from .snapshot import KINDS, Registry
from .step import Context, Step
from .versions import copy_of


def take_from_olm(at: Context) -> Iterator[Step]:
    """Makes the CatalogSource address-only first, because OLM would answer new content by deleting its pod.

    OLM does not say when it has seen the change, so a pause follows, and then everything is read again.
    """
    for registry in () if at.spec.check_mode else at.outdated:
        catalog = registry.catalog
        if registry.mode == BESIDE_OLM and registry.namespace.last_mode(catalog) == OLM:
            changes = [change for change in plan_sources(registry) if change.ref == catalog.ref]
            yield Step(registry, changes, confirm=(), pause=OLM_PASS_SECONDS, reads=registry.reads(*KINDS))


def write_sources(at: Context) -> Iterator[Step]:
    for registry in at.outdated:
        changes = plan_sources(registry)
        if registry.written or any(change.writes for change in changes):
            registry = registry.advance(earlier_olm_message=olm_status(registry).get("message", ""))
        # A write's resourceVersion shows that its object is as we read it, so nothing else needs confirming.
        yield Step(registry, changes, confirm=())


def follow_admitted_content(at: Context) -> Iterator[Step]:
    """The pod is rolled for the content as it was stored, which a webhook may have changed."""
    for registry in at.outdated:
        stored = registry.namespace.get(registry.catalog.content) if registry.content else None
        if stored and (digest := content_digest(stored)) != registry.content_digest:
            version = copy_of(digest, stored.get("data") or {}) if registry.version else None
            yield Step(replace(registry, content_digest=digest, version=version))


def plan_sources(registry: Registry) -> list[Change]:
    changes = []
    if (manifest := registry.content) is not None:
        observed = registry.namespace.get(registry.catalog.content)
        changes.append(decide(partial(_config_map, registry, manifest), observed))
    if registry.namespace.has_crd:
        changes.append(decide(partial(_catalog_source, registry), registry.source))
    return changes


def _config_map(registry: Registry, manifest: Obj, live: Obj | None) -> Change:
    ref, meta = registry.catalog.content, manifest["metadata"]
    if refusal := refuse_unmanaged(ref, live, registry.on_conflict):
        return refusal
    manifest, admission = admitted_content(manifest, live)
    given_labels = {key: value for key, value in meta["labels"].items() if key != metadata.OLM_MANAGED}
    labels, annotations = manifest_metadata(ref, given_labels, meta["annotations"])
    labels[metadata.OLM_MANAGED] = "true"  # OLM sees edits at once only in a ConfigMap with this label.
    annotations.update(admission)
    if metadata.is_managed(live):
        annotations.update(metadata.annotations_named(live, metadata.CREATED_FOR, metadata.REPLACED_VERSION))
    if live is None:
        annotations[metadata.CREATED_FOR] = registry.catalog.name
    fields = {key: value for key, value in manifest.items() if key != "metadata"}
    frozen = bool(
        live and live.get("immutable") and any(live.get(key) != value for key, value in fields.items())
    )
    return ensure(ref, live, Wanted(fields, labels, annotations, recreate=frozen), registry.on_conflict)


def _catalog_source(registry: Registry, live: Obj | None) -> Change:
    catalog = registry.catalog
    address_only = catalog.source_type == FILES or (
        registry.mode == BESIDE_OLM and catalog.source_type != ADDRESS
    )
    if live and not metadata.is_managed(live):
        if not (catalog.given or address_only or registry.on_conflict == "adopt"):
            return Change(UNCHANGED, catalog.ref, live)
        if refusal := refuse_unmanaged(catalog.ref, live, registry.on_conflict):
            return refusal
    spec, admission = admitted_spec(_address_only(catalog) if address_only else catalog.spec, live)
    if live:
        spec = _with_olms_edits(registry, spec, live)
    labels, annotations = manifest_metadata(catalog.ref, catalog.labels, catalog.annotations)
    annotations.update({**admission, metadata.MODE: registry.mode})
    if address_only:
        annotations[metadata.ORIGINAL_SPEC] = metadata.encode(as_manifest(catalog)["spec"])
        if IMAGE_TEMPLATE in annotations:
            annotations[metadata.HIDDEN_IMAGE_TEMPLATE] = annotations.pop(IMAGE_TEMPLATE)
    # With the template, OLM would give an address-only source an image, and start a registry of its own.
    unwanted = (IMAGE_TEMPLATE,) if registry.mode == BESIDE_OLM else ()
    wanted = Wanted({"spec": spec}, labels, annotations, unwanted=unwanted)
    return ensure(
        catalog.ref, live, wanted, registry.on_conflict, stage=1, needs=frozenset([catalog.content])
    )


def _with_olms_edits(registry: Registry, spec: Obj, live: Obj) -> Obj:
    """What OLM does to a spec when it fills in an image template is not drift."""
    if "icon" not in spec and live["spec"].get("icon") == EMPTY_ICON:
        spec = {**spec, "icon": EMPTY_ICON}
    if registry.mode != OLM or IMAGE_TEMPLATE not in annotations_of(live):
        return spec
    if image := olms_image(registry.catalog, live):
        spec = {**spec, "image": image}
    return live["spec"] if as_olm_writes(spec) == as_olm_writes(live["spec"]) else spec


def _address_only(catalog: Catalog) -> Obj:
    kept = {key: value for key, value in catalog.spec.items() if key in KEPT_BESIDE_OLM}
    return {"sourceType": "grpc", "address": catalog.address, **kept}


def release_config_maps(at: Context, registry: Registry, **order: Any) -> list[Change]:
    """Deletes the unused ConfigMaps that we created for the catalog. A shared one passes to another user."""
    name, changes = registry.catalog.name, []
    for config_map in registry.namespace.config_maps_created_for[name]:
        ref = Ref.of(CONFIG_MAP, config_map)
        users = at.content_users.get(ref)
        if not users and (at.spec.removing or ref not in at.spec.manifests.config_maps):
            changes.append(removal(ref, config_map, lambda live: metadata.created_for(live) == name, **order))
        elif users and name not in users:
            changes.append(annotate(ref, config_map, {metadata.CREATED_FOR: min(users)}))
    return changes
