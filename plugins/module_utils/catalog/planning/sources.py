"""Plans the objects that users write: the content ConfigMap and the CatalogSource."""

from __future__ import annotations

from collections.abc import Mapping

from ...engine.change import UNCHANGED, Change, decide
from ...engine.ownership import owner_labels
from ...kube.resources import Obj, annotations_of
from .. import marks
from ..comparing import pruned
from ..image_template import as_olm_writes, olms_image
from ..job import Job
from ..manifests import KEPT_BESIDE_OLM, as_manifest
from ..model import ADDRESS, CONTENT_KEYS, EMPTY_ICON, IMAGE_TEMPLATE, Catalog
from ..modes import BESIDE_OLM, OLM
from .admission import admitted_content, admitted_spec
from .converge import Wanted, converge, refuse_unmarked


def content_digest(config_map: Obj) -> str:
    """Of what the server reads, and of nothing else."""
    data = config_map.get("data") or {}
    return marks.digest([data.get(key) for key in CONTENT_KEYS])


def plan_sources(job: Job) -> list[Change]:
    changes = []
    if (manifest := job.content) is not None:
        changes.append(decide(lambda live: _config_map(job, manifest, live), job.scope.get(job.catalog.content)))
    if job.scope.has_crd:
        changes.append(decide(lambda live: _catalog_source(job, live), job.source))
    return changes


def _config_map(job: Job, manifest: Obj, live: Obj | None) -> Change:
    ref, metadata = job.catalog.content, manifest["metadata"]
    if refusal := refuse_unmarked(ref, live, job.on_conflict):
        return refusal
    manifest, admission = admitted_content(manifest, live)
    given_labels = {key: value for key, value in metadata["labels"].items() if key != marks.OLM_MANAGED}
    annotations = {**metadata["annotations"], **_manifest_keys(given_labels, metadata["annotations"]), **admission}
    annotations[marks.PLACE] = marks.place(ref.namespace, ref.name)
    if marks.is_marked(live):
        annotations.update(marks.carried(live, marks.CREATED_FOR, marks.REPLACED_VERSION))
    if live is None:
        annotations[marks.CREATED_FOR] = job.catalog.name
    elif content_digest(live) != job.content_digest:
        # A pod may have loaded the content that is being replaced, so this rolls it even where the manifest is as before.
        annotations[marks.REPLACED_VERSION] = live["metadata"].get("resourceVersion", "")
    # OLM sees edits at once only in a ConfigMap with this label.
    labels = {**given_labels, **owner_labels(marks.MODULE), marks.OLM_MANAGED: "true"}
    fields = {key: value for key, value in manifest.items() if key != "metadata"}
    frozen = bool(live and live.get("immutable") and any(live.get(key) != value for key, value in fields.items()))
    return converge(ref, live, Wanted(fields, labels, annotations, recreate=frozen), job.on_conflict)


def _catalog_source(job: Job, live: Obj | None) -> Change:
    catalog = job.catalog
    disguised = job.mode == BESIDE_OLM and catalog.source_type != ADDRESS
    if live and not marks.is_marked(live):
        if not (catalog.given or disguised or job.on_conflict == "adopt"):
            return Change(UNCHANGED, catalog.ref, live)
        if refusal := refuse_unmarked(catalog.ref, live, job.on_conflict):
            return refusal
    spec, admission = admitted_spec(_address_only(catalog) if disguised else catalog.spec, live)
    if live:
        spec = _with_olms_edits(job, spec, live)
    annotations = {**catalog.annotations, **_manifest_keys(catalog.labels, catalog.annotations), **admission}
    annotations.update({marks.PLACE: marks.place(catalog.namespace, catalog.name), marks.MODE: job.mode})
    if disguised:
        annotations[marks.ORIGINAL_SPEC] = marks.encode(as_manifest(catalog)["spec"])
        if IMAGE_TEMPLATE in annotations:
            annotations[marks.IMAGE_TEMPLATE] = annotations.pop(IMAGE_TEMPLATE)
    # With the template, OLM would give an address-only source an image, and start a registry of its own.
    unwanted = (IMAGE_TEMPLATE,) if job.mode == BESIDE_OLM else ()
    wanted = Wanted({"spec": spec}, {**catalog.labels, **owner_labels(marks.MODULE)}, annotations, unwanted=unwanted)
    return converge(catalog.ref, live, wanted, job.on_conflict, stage=1, needs=frozenset([catalog.content]))


def _with_olms_edits(job: Job, spec: Obj, live: Obj) -> Obj:
    """What OLM does to a spec when it fills in an image template is not drift."""
    if "icon" not in spec and live["spec"].get("icon") == EMPTY_ICON:
        spec = {**spec, "icon": EMPTY_ICON}
    if job.mode != OLM or IMAGE_TEMPLATE not in annotations_of(live):
        return spec
    if image := olms_image(job.catalog, live):
        spec = {**spec, "image": image}
    return live["spec"] if as_olm_writes(spec) == as_olm_writes(live["spec"]) else spec


def _address_only(catalog: Catalog) -> Obj:
    kept = {key: value for key, value in catalog.spec.items() if key in KEPT_BESIDE_OLM}
    return {"sourceType": "grpc", "address": catalog.address, **kept}


def _manifest_keys(labels: Mapping[str, str], annotations: Mapping[str, str]) -> dict[str, str]:
    """The annotation through which a label or annotation that leaves the manifest also leaves the object."""
    keys = pruned({"labels": sorted(labels), "annotations": sorted(annotations)})
    return {marks.MANIFEST_KEYS: marks.encode(keys)} if keys else {}
