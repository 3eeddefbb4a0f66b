"""Plans the objects that users write: the content ConfigMap and the CatalogSource."""

from __future__ import annotations

from collections.abc import Mapping

from ...engine.change import UNCHANGED, Change, decide
from ...engine.ownership import owner_labels
from ...kube.resources import Obj
from .. import marks
from ..comparing import pruned
from ..job import Job
from ..manifests.reading import KEPT_BESIDE_OLM, as_manifest
from ..model import ADDRESS, CONTENT_KEYS, Catalog
from ..modes import BESIDE_OLM
from .admission import admitted_spec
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
    given_labels = {key: value for key, value in metadata["labels"].items() if key != marks.OLM_MANAGED}
    annotations = {**metadata["annotations"], **_manifest_keys(given_labels, metadata["annotations"])}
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
    return converge(ref, live, Wanted(fields, labels, annotations, recreate=frozen))


def _catalog_source(job: Job, live: Obj | None) -> Change:
    catalog = job.catalog
    disguised = job.mode == BESIDE_OLM and catalog.source_type != ADDRESS
    if live and not marks.is_marked(live):
        if not (catalog.given or disguised or job.on_conflict == "adopt"):
            return Change(UNCHANGED, catalog.ref, live)
        if refusal := refuse_unmarked(catalog.ref, live, job.on_conflict):
            return refusal
    spec, admission = admitted_spec(_address_only(catalog) if disguised else catalog.spec, live)
    annotations = {**catalog.annotations, **_manifest_keys(catalog.labels, catalog.annotations), **admission}
    annotations.update({marks.PLACE: marks.place(catalog.namespace, catalog.name), marks.MODE: job.mode})
    if disguised:
        annotations[marks.ORIGINAL_SPEC] = marks.encode(as_manifest(catalog)["spec"])
    wanted = Wanted({"spec": spec}, {**catalog.labels, **owner_labels(marks.MODULE)}, annotations)
    return converge(catalog.ref, live, wanted, stage=1, needs=frozenset([catalog.content]))


def _address_only(catalog: Catalog) -> Obj:
    kept = {key: value for key, value in catalog.spec.items() if key in KEPT_BESIDE_OLM}
    return {"sourceType": "grpc", "address": catalog.address, **kept}


def _manifest_keys(labels: Mapping[str, str], annotations: Mapping[str, str]) -> dict[str, str]:
    """The annotation through which a label or annotation that leaves the manifest also leaves the object."""
    keys = pruned({"labels": sorted(labels), "annotations": sorted(annotations)})
    return {marks.MANIFEST_KEYS: marks.encode(keys)} if keys else {}
