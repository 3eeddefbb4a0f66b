"""Tells drift from differences that the API server, a mutating webhook or OLM makes to what we write."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._engine.change import DATA_FIELDS
from .._kube.resources import Obj, annotations_of
from . import metadata
from .model import CONTENT_KEYS, IMAGE_TEMPLATE, Catalog
from .quantities import parse_memory


def pruned(value: Any) -> Any:
    """Without empty fields, which the API server adds and drops as it likes."""
    if isinstance(value, list):
        return [pruned(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        inner = pruned(item) if isinstance(item, (dict, list)) else item
        if inner or inner == 0:
            kept[key] = inner
    return kept


def alike(one: Any, other: Any) -> bool:
    """Whether the two are equal once pruned. It copies only the parts that differ, which are few."""
    if one == other:
        return True
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(alike, one, other))
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return False
    pairs = ((one.get(key), other.get(key)) for key in one.keys() | other.keys())
    return all(
        alike(mine, theirs) or pruned({"": mine}) == pruned({"": theirs}) == {} for mine, theirs in pairs
    )


def differing_paths(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from differing_paths(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new)):
            yield from differing_paths(pair[0], pair[1], f"{path}[{index}]")
    elif old != new and (old or new):
        yield path


def content_digest(config_map: Obj) -> str:
    """A digest of the keys that the server reads, so that other keys do not roll the pod."""
    data = config_map.get("data") or {}
    return metadata.digest([data.get(key) for key in CONTENT_KEYS])


def admitted_spec(spec: Obj, live: Obj | None) -> tuple[Obj, dict[str, str]]:
    """The spec to want, and the annotations to keep with it.

    If our annotation says that a webhook turned `spec` into the stored spec, the stored one is wanted.
    """
    note = annotations_of(live).get(metadata.ADMITTED)
    if live and note and note == _admission_digests(spec, _payload(live)):
        return _payload(live), {metadata.ADMITTED: note}
    return spec, {}


def admitted_content(manifest: Obj, live: Obj | None) -> tuple[Obj, dict[str, str]]:
    """The same for a ConfigMap's manifest."""
    data, annotations = admitted_spec(_payload(manifest), live)
    return {**manifest, **data}, annotations


def _payload(obj: Obj) -> Obj:
    return obj["spec"] if "spec" in obj else {field: obj.get(field) for field in DATA_FIELDS}


def admission_annotation(sent: Obj, stored: Obj) -> dict[str, str]:
    """The annotation that `admitted_spec` reads; empty if the object was stored as it was sent."""
    if alike(_payload(sent), _payload(stored)):
        return {}
    return {metadata.ADMITTED: _admission_digests(_payload(sent), _payload(stored))}


def _admission_digests(sent: Obj, stored: Obj) -> str:
    return f"{metadata.digest(pruned(sent))}/{metadata.digest(pruned(stored))}"


def olms_image(catalog: Catalog, source: Obj | None) -> str:
    """The image that OLM filled in from the stored image template; empty if we change the template."""
    stored = annotations_of(source).get(IMAGE_TEMPLATE)
    if not (source and stored):
        return ""
    was_given = IMAGE_TEMPLATE in metadata.json_annotation(source, metadata.MANIFEST_KEYS).get(
        "annotations", ()
    )
    stays = stored == catalog.annotations.get(IMAGE_TEMPLATE, "" if was_given else stored)
    return source["spec"].get("image", "") if stays else ""


def as_olm_writes(spec: Obj) -> Obj:
    """The spec after OLM has written it: without empty fields or a zero priority, and quantities respelt."""
    spec = pruned({**spec, "priority": spec.get("priority") or None})
    config = spec.get("grpcPodConfig", {})
    with suppress(KeyError, ValueError):
        config["memoryTarget"] = parse_memory(config["memoryTarget"]).quantity
    return spec
