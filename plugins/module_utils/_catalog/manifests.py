"""Turns manifests, as people keep them or as the cluster stores them, into catalogs."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .._engine.change import Change, failed
from .._engine.names import (
    check_annotations,
    check_data_key,
    check_labels,
    check_name,
    check_namespace,
    check_text,
    first_few,
    quoted,
)
from .._engine.schema import Walker
from .._kube.documents import MAX_DEPTH, json_stream_as_list, load_documents
from .._kube.errors import Failure, InvalidInput
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, Obj, Ref, Resource, annotations_of, labels_of
from . import manifest_schema as schema
from .fbc_rules import is_image
from .metadata import (
    HIDDEN_IMAGE_TEMPLATE,
    MANIFEST_KEYS,
    ORIGINAL_SPEC,
    is_managed,
    json_annotation,
    users_entries,
)
from .model import (
    ADDRESS,
    CATALOG_SOURCE,
    CLUSTER_CATALOG,
    CLUSTER_SCOPE,
    CONFIGMAP,
    CONTENT_VERSION,
    EMPTY_ICON,
    IMAGE,
    IMAGE_TEMPLATE,
    Catalog,
)
from .quantities import parse_memory

MAX_MANIFESTS = 10_000
# What OLM still needs of a catalog that it reaches by address. It pulls bundles with the secrets.
KEPT_BESIDE_OLM = ("displayName", "description", "publisher", "icon", "priority", "secrets")
_RESOURCES = {resource.kind.lower(): resource for resource in (CATALOG_SOURCE, CONFIG_MAP, CLUSTER_CATALOG)}
# The option `content` takes the place of these.
_SOURCE_FIELDS = ("sourceType", "image", "address", "configMap", "updateStrategy")
_HOST_AND_VERSION = re.compile(r"[^/]+/.*[:@].*")
_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9][-A-Za-z0-9_.]{0,253}):([0-9]{1,5})")
_HOLDS_SECRET = re.compile(r"""kind["']?\s*:\s*["']?secret""", re.IGNORECASE)


@dataclass
class Manifests:
    catalogs: dict[Ref, Catalog] = field(default_factory=dict)
    cluster_catalogs: dict[Ref, Catalog] = field(default_factory=dict)
    config_maps: dict[Ref, Obj | Failure] = field(default_factory=dict)
    rejected: list[Change] = field(default_factory=list)  # Documents that cannot be tied to a catalog.
    # The kind and name of each manifest of another kind.
    passed_over: list[str] = field(default_factory=list)


class Folder(NamedTuple):
    texts: Mapping[str, str]  # By path.


def read_manifests(
    option: str, value: Any, namespace: str, versions: Mapping[str, str] | None = None
) -> Manifests:
    """`value` is a mapping, YAML text, a list of those or a `Folder`. A bad manifest fails alone.

    `versions` has the digest of each entry of the option `content`, by name.
    """
    manifests = Manifests()
    parts = (
        {f"{option} {path}": text for path, text in value.texts.items()}
        if isinstance(value, Folder)
        else {option: value}
    )
    numbered = (
        (origin, *pair)
        for origin, part in parts.items()
        for pair in enumerate(_documents(origin, part, "", 0), 1)
    )
    for count, (origin, number, document) in enumerate(numbered, 1):
        if count > MAX_MANIFESTS:
            raise InvalidInput(option, f"holds more than the limit of {MAX_MANIFESTS:,} manifests.")
        metadata = document["metadata"] if isinstance(document.get("metadata"), dict) else {}
        kind, name = document.get("kind"), str(metadata.get("name") or f"number {number}")[:253]
        if isinstance(kind, str) and kind and not _nearest_kind(kind):
            manifests.passed_over.append(f"{kind[:63]} {name}")
            continue
        try:
            _add(manifests, _identify(document, namespace), document, versions or {})
        except InvalidInput as error:
            ref = Ref(_nearest_kind(str(kind)) or CATALOG_SOURCE, "", name)
            manifests.rejected.append(
                failed(
                    ref, Failure(Reason.SPEC_INVALID_ERROR, f"Manifest {number} of {origin}: {error.message}")
                )
            )
    if not (manifests.catalogs or manifests.cluster_catalogs or manifests.rejected):
        others = f" It has {first_few(manifests.passed_over)}." if manifests.passed_over else ""
        searched = (
            " Only .yaml, .yml and .json files directly in the folder are read."
            if isinstance(value, Folder)
            else ""
        )
        raise InvalidInput(option, f"holds no CatalogSource, and empty never means all.{others}{searched}")
    return manifests


def _nearest_kind(kind: str) -> Resource | None:
    """A misspelt kind such as CatalogSorce must be an error, because skipping it would look like success."""
    kind = unicodedata.normalize("NFKC", kind[:63]).lower()
    nearest = difflib.get_close_matches(kind, _RESOURCES, n=1, cutoff=0.85)
    return _RESOURCES[nearest[0]] if nearest else None


def _documents(option: str, value: Any, kind: str, depth: int) -> Iterator[Obj]:
    if depth > MAX_DEPTH:
        raise InvalidInput(option, f"is nested deeper than the limit of {MAX_DEPTH} levels.")
    if isinstance(value, str):
        # A Secret among the manifests must not be quoted back.
        value = load_documents(
            option, json_stream_as_list(value), secret=bool(_HOLDS_SECRET.search(value)), unique_keys=True
        )
        if any(isinstance(document, str) for document in value):
            raise InvalidInput(
                option, "holds plain text where a manifest belongs. The path of a file goes in src."
            )
    if isinstance(value, list):
        for item in value:
            yield from _documents(option, item, kind, depth + 1)
    elif isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
        yield from _documents(option, value["items"], value["kind"][: -len("List")], depth + 1)
    elif isinstance(value, dict) and value:
        yield {"kind": kind, **value} if kind else value
    elif value is not None and value != {}:
        raise InvalidInput(option, "holds a number or a boolean where a manifest belongs.")


def _identify(document: Obj, namespace: str) -> Ref:
    resource = next((known for known in _RESOURCES.values() if known.kind == document.get("kind")), None)
    if resource is None:
        found = f"is {quoted(document['kind'])}" if "kind" in document else "is missing"
        raise InvalidInput("kind", f"{found}; it must be CatalogSource, ConfigMap or ClusterCatalog.")
    metadata = document.get("metadata")
    schemas = {CATALOG_SOURCE: schema.CATALOG_SOURCE, CLUSTER_CATALOG: schema.CLUSTER_CATALOG}
    walker = Walker(schemas.get(resource, schema.CONFIG_MAP))
    if not isinstance(metadata, dict) or metadata.get("name") is None:
        walker.check(document)  # Names a misspelt field, if that is the cause.
        raise InvalidInput("metadata.name", "is required.")
    if resource == CLUSTER_CATALOG:
        return Ref(
            resource,
            CLUSTER_SCOPE,
            check_name("metadata.name", check_text("metadata.name", metadata["name"])),
        )
    if not (metadata.get("namespace") or namespace):
        walker.check(document)
        raise InvalidInput("metadata.namespace", "is missing, and the option namespace is not set.")
    if resource == CATALOG_SOURCE and not metadata.get("namespace"):
        # With a misspelt or misplaced `namespace`, the manifest would be applied to the catalog of the same
        # name in the task's namespace.
        walker.match_fields(document, schema.CATALOG_SOURCE, "")
        walker.match_fields(metadata, schema.CATALOG_SOURCE.fields["metadata"], "metadata")
    namespace = check_namespace(
        "metadata.namespace", check_text("metadata.namespace", metadata.get("namespace") or namespace)
    )
    return Ref(
        resource, namespace, check_name("metadata.name", check_text("metadata.name", metadata["name"]))
    )


def _add(manifests: Manifests, ref: Ref, document: Obj, versions: Mapping[str, str]) -> None:
    twice = "is given twice, in different forms; keep one."
    if ref.resource != CONFIG_MAP:
        if ref.resource == CLUSTER_CATALOG:
            catalogs, catalog = manifests.cluster_catalogs, _cluster_catalog(document)
        elif ref.name in versions:
            catalogs, catalog = manifests.catalogs, file_catalog(ref, versions[ref.name], document)
        else:
            catalogs, catalog = manifests.catalogs, parse_catalog(ref, document, given=True)
        if catalogs.setdefault(ref, catalog) != catalog:
            problem = catalog.problem or Failure(Reason.SPEC_INVALID_ERROR, f"It {twice}")
            catalogs[ref] = replace(catalog, problem=problem)
    else:
        content = _content(ref, document)
        if manifests.config_maps.setdefault(ref, content) != content:
            manifests.config_maps[ref] = Failure(Reason.CONFIG_MAP_ERROR, f"{ref} {twice}")


def _users_metadata(document: Obj) -> Obj:
    return {
        "labels": check_labels("metadata.labels", users_entries(labels_of(document))),
        "annotations": check_annotations("metadata.annotations", users_entries(annotations_of(document))),
    }


def _content(ref: Ref, document: Obj) -> Obj | Failure:
    try:
        document = Walker(schema.CONFIG_MAP).check(document)
        for key in [*document.get("data", {}), *document.get("binaryData", {})]:
            check_data_key("data", key)
        payload = {key: document.get(key) or None for key in ("data", "binaryData", "immutable")}
        return {"metadata": _users_metadata(document), **payload}
    except InvalidInput as error:
        return Failure(Reason.CONFIG_MAP_ERROR, f"{ref}: {error.message}")


def given_metadata(stored: Obj) -> Obj:
    """The labels and annotations of a stored object that came from its manifest."""
    keys = json_annotation(stored, MANIFEST_KEYS)
    return {
        part: {key: value for key, value in entries.items() if key in keys.get(part, ())}
        for part, entries in (("labels", labels_of(stored)), ("annotations", annotations_of(stored)))
    }


def _cluster_catalog(document: Obj) -> Catalog:
    """The spec has the defaults of catalogd's CRD, so that they are not drift."""
    catalog = Catalog(CLUSTER_SCOPE, document["metadata"]["name"], given=True)
    try:
        document = Walker(schema.CLUSTER_CATALOG).check(document)
        spec = {"availabilityMode": "Available", "priority": 0, **document["spec"]}
        image = spec["source"]["image"]
        if not (is_image(image["ref"]) and _HOST_AND_VERSION.fullmatch(image["ref"])):
            cause = "needs a host, and a tag or a digest, as in quay.io/team/catalog:v1."
            raise InvalidInput("spec.source.image.ref", f"{quoted(image['ref'])} {cause}")
        if "pollIntervalMinutes" in image and ("@" in image["ref"] or image["pollIntervalMinutes"] < 1):
            cause = "must be at least 1, and needs an image with a tag, because a digest never moves."
            raise InvalidInput("spec.source.image.pollIntervalMinutes", cause)
        return replace(catalog, spec=spec, **_users_metadata(document))
    except InvalidInput as error:
        return replace(catalog, problem=Failure(Reason.SPEC_INVALID_ERROR, error.message))


def file_catalog(ref: Ref, version: str, document: Obj | None = None) -> Catalog:
    """A catalog from the option `content`. `document` is the CatalogSource that gives its other fields."""
    document = document or {"metadata": {"name": ref.name}}
    spec = document.get("spec") or {}
    if isinstance(spec, dict):
        spec = {
            **{key: value for key, value in spec.items() if key not in _SOURCE_FIELDS},
            "sourceType": "grpc",
        }
    return parse_catalog(ref, {**document, "spec": spec}, given=True, version=version)


def parse_catalog(ref: Ref, document: Obj, *, given: bool, version: str | None = None) -> Catalog:
    catalog = Catalog(ref.namespace, ref.name, given=given)
    try:
        document = Walker(schema.CATALOG_SOURCE, strict=given).check(document)
        spec = _original_spec(document) if version is None else {**document["spec"], CONTENT_VERSION: version}
        if "registryPoll" not in spec.get("updateStrategy", {}):
            spec.pop("updateStrategy", None)  # An empty one puts OLM in a crash loop.
        if spec.get("icon") == EMPTY_ICON:
            del spec["icon"]
        metadata = _users_metadata(document)
        if template := annotations_of(document).get(HIDDEN_IMAGE_TEMPLATE):
            metadata["annotations"].setdefault(IMAGE_TEMPLATE, template)
        catalog = replace(catalog, spec=spec, **metadata)
        if version is not None:
            catalog.annotations.pop(IMAGE_TEMPLATE, None)
        if catalog.image_template and not spec.get("image"):
            spec["image"] = catalog.image_template  # It is filled in once the cluster's version is known.
        check_catalog(catalog)
    except InvalidInput as error:
        return replace(catalog, problem=Failure(Reason.SPEC_INVALID_ERROR, error.message))
    except Failure as failure:
        return replace(catalog, problem=failure)
    return catalog


def _original_spec(document: Obj) -> Obj:
    """The spec that a CatalogSource had before we made it address-only, with any edits made since."""
    original = json_annotation(document, ORIGINAL_SPEC)
    if not original:
        return document["spec"]
    hidden = {key: value for key, value in original.items() if key not in KEPT_BESIDE_OLM}
    for_olm = ("address",) if document["spec"].keys() & {"image", "configMap"} else ("address", "sourceType")
    visible = {key: value for key, value in document["spec"].items() if key not in for_olm}
    walker = Walker(schema.CATALOG_SOURCE.fields["spec"], ORIGINAL_SPEC, strict=False)
    return walker.check({**hidden, **visible})


def stored_catalog(ref: Ref, source: Obj) -> Catalog:
    """The catalog of a stored CatalogSource. If we manage it, metadata that others added is left out."""
    catalog = parse_catalog(ref, {"metadata": source["metadata"], "spec": source.get("spec")}, given=False)
    if not is_managed(source):
        return catalog
    # The catalog's annotations may have the image template, which the stored object hides.
    annotations = {**annotations_of(source), **catalog.annotations}
    return replace(
        catalog, **given_metadata({"metadata": {**source["metadata"], "annotations": annotations}})
    )


def as_manifest(catalog: Catalog) -> Obj:
    """The manifest to store in an annotation on a cluster without the CatalogSource API.

    The icon is left out, because it may be too large for an annotation.
    """
    metadata = {"name": catalog.name, "labels": catalog.labels, "annotations": catalog.annotations}
    return {
        "metadata": metadata,
        "spec": {key: value for key, value in catalog.spec.items() if key != "icon"},
    }


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[2]) < 65536:
        cause = "is not host:port" if ":" in address else "is missing a port"
        raise Failure(
            Reason.REGISTRY_SERVER_ERROR,
            f"spec.address: {quoted(address)} {cause}; write it like registry.olm.svc:50051.",
        )
    return match[1].strip("[]"), int(match[2])


def check_catalog(catalog: Catalog) -> None:
    """The rules beyond the schema. A failure has the reason that OLM would give."""
    if len(catalog.name) > 63:
        raise Failure(
            Reason.REGISTRY_SERVER_ERROR,
            "metadata.name: is longer than the 63 characters that a label value holds.",
        )
    if catalog.source_type == ADDRESS:
        if not catalog.address:
            raise InvalidInput("spec", "image and address are unset; sourceType grpc needs one of them.")
        split_address(catalog.address)
        return
    if not catalog.name[0].isalpha():
        raise Failure(
            Reason.REGISTRY_SERVER_ERROR,
            "metadata.name: must start with a letter, because it names a Service.",
        )
    if catalog.source_type == CONFIGMAP:
        if not catalog.config_map:
            raise InvalidInput("spec.configMap", f"is required for sourceType {catalog.spec['sourceType']}.")
        check_name("spec.configMap", catalog.config_map)
    elif re.search(r"\s|://", catalog.spec.get("image", "")):
        raise InvalidInput(
            "spec.image", f"{quoted(catalog.spec['image'])} is not an image such as quay.io/team/catalog:v1."
        )
    for secret in catalog.pull_secrets:
        check_name("spec.secrets", secret)
    _check_pod_config(catalog)


def _check_pod_config(catalog: Catalog) -> None:
    config = catalog.pod_config
    check_labels("spec.grpcPodConfig.nodeSelector", config.get("nodeSelector", {}))
    if "extractContent" in config and catalog.source_type != IMAGE:
        raise InvalidInput(
            "spec.grpcPodConfig.extractContent",
            "needs an image to extract from; remove it from a ConfigMap source or from content.",
        )
    if "memoryTarget" in config:
        try:
            parse_memory(config["memoryTarget"])
        except ValueError as error:
            raise InvalidInput("spec.grpcPodConfig.memoryTarget", f"{error}.") from None
