"""Renders bundle folders as blobs of a file-based catalog. They hold the manifests, so need no image."""

from __future__ import annotations

import base64
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._engine.names import first_few, grouped, quoted
from .._engine.schema import schema_of
from .._kube.errors import InvalidInput
from .._kube.resources import Obj
from .content_schema import CSV_INSTALL, decode
from .fbc_rules import Blob, blob_faults, package_of
from .fbc_schema import (
    BUNDLE,
    BUNDLE_OBJECT,
    CHANNEL,
    CSV_DESCRIPTION,
    GVK,
    GVK_REQUIRED,
    PACKAGE,
    PACKAGE_REQUIRED,
    PROPERTIES,
    PROPERTY_VALUES,
    typed,
)
from .go_yaml import canonical_json, documents_in
from .packages import heads_of
from .semantic_versions import in_range, parse_version

SUBFOLDERS = ("manifests", "metadata")
_CSV_KIND, _CRD_KIND = "ClusterServiceVersion", "CustomResourceDefinition"
_PACKAGE_KEY, _CHANNELS_KEY, _DEFAULT_KEY = (
    f"operators.operatorframework.io.bundle.{name}.v1" for name in ("package", "channels", "channel.default")
)

_API = {"name!": str, "version!": str, "kind!": str}
_API_SERVICE = {"group!": str, "version!": str, "kind!": str}
_POD = {"containers": [{"image": str}], "initContainers": [{"image": str}]}
_CSV_SPEC = {
    **CSV_DESCRIPTION,
    "icon": [{"base64data": str, "mediatype": str}],
    "version!": str,
    "release": str,
    "replaces": str,
    "skips": [str],
    "relatedImages": [{"name": str, "image": str}],
    "customresourcedefinitions": {"owned": [_API], "required": [_API]},
    "apiservicedefinitions": {"owned": [_API_SERVICE], "required": [_API_SERVICE]},
    "install": {"spec": {"deployments": [{"spec!": {"template!": {"spec!": _POD}}}]}},
}
_CRD_SPEC = {
    "group!": str,
    "names!": {"kind!": str, "plural!": str},
    "version": str,
    "versions": [{"name!": str}],
}
_MANIFEST = schema_of({"apiVersion!": str, "kind!": str, "metadata!": {"name!": str, "namespace": str}})
_MANIFESTS = {
    _CSV_KIND: schema_of({"metadata!": {"name!": str, "annotations": {str: str}}, "spec!": _CSV_SPEC}),
    _CRD_KIND: schema_of({"spec!": _CRD_SPEC}),
}
_METADATA_FILES = ("annotations.yaml", "dependencies.yaml", "properties.yaml")
_ANNOTATIONS = dict.fromkeys((_PACKAGE_KEY, _CHANNELS_KEY, _DEFAULT_KEY), str)
_METADATA = schema_of({"annotations": _ANNOTATIONS, "dependencies": PROPERTIES, "properties": PROPERTIES})


class Placement(NamedTuple):
    """Where a bundle belongs in its package."""

    folder: str
    package: str
    channels: Sequence[str]
    default_channel: str
    version: str
    entry: Obj  # For an olm.channel blob.


def render_bundle(field: str, folder: str, texts: Mapping[str, str]) -> tuple[Obj, Placement]:
    where = f"{field}: {folder}"
    objects, known = _manifests(field, folder, texts)
    if len(known[_CSV_KIND]) != 1:
        raise InvalidInput(
            where, f"manifests/ needs exactly one {_CSV_KIND}, and has {len(known[_CSV_KIND])}."
        )
    csv, described = known[_CSV_KIND][0], {}
    # The usual files are read last, so that they override a copy such as annotations.yaml.orig.
    found = _documents(field, folder, "metadata", texts)
    for path, document in sorted(found, key=lambda one: os.path.basename(one[0]) in _METADATA_FILES):
        described.update(_checked(f"{field}: {path}", document, _METADATA))
    annotations, name, spec = described.get("annotations", {}), csv["metadata"]["name"], csv["spec"]
    package = annotations.get(_PACKAGE_KEY, "")
    channels = list(filter(None, map(str.strip, annotations.get(_CHANNELS_KEY, "").split(","))))
    if not (package and channels):
        raise InvalidInput(
            where, f"metadata/annotations.yaml must set {_CHANNELS_KEY if package else _PACKAGE_KEY}."
        )

    where = f"{field}: {Blob(folder, {'schema': BUNDLE, 'package': package, 'name': name})}"
    release = {"release": spec["release"]} if spec.get("release") else {}
    properties = [
        *_api_properties(where, spec, known[_CRD_KIND]),
        *_declared_properties(where, csv, described),
        {"type": PACKAGE, "value": {"packageName": package, "version": spec["version"], **release}},
        *({"type": BUNDLE_OBJECT, "value": {"data": data}} for data in objects),
    ]
    unique = list({canonical_json(where, one): one for one in properties}.values())
    blob = {"schema": BUNDLE, "name": name, "package": package, "image": "", "properties": unique}
    skip_range = csv["metadata"].get("annotations", {}).get("olm.skipRange")
    edges = {"replaces": spec.get("replaces"), "skips": spec.get("skips"), "skipRange": skip_range}
    entry = {"name": name, **{key: value for key, value in edges.items() if value}}
    as_channel = {"schema": CHANNEL, "package": package, "name": channels[0], "entries": [entry]}
    if fault := next(blob_faults(as_channel), ""):
        raise InvalidInput(where, f"{fault}.")
    if fault := next(blob_faults({"schema": PACKAGE, "name": package, "defaultChannel": channels[0]}), ""):
        raise InvalidInput(where, f"{_PACKAGE_KEY}: {fault}.")
    default = annotations.get(_DEFAULT_KEY, "").strip()
    placement = Placement(folder, package, channels, default, spec["version"], entry)
    return {**blob, "relatedImages": _related_images(spec)}, placement


def _manifests(field: str, folder: str, texts: Mapping[str, str]) -> tuple[list[str], dict[str, list[Obj]]]:
    """Every manifest in base64, and the checked ones of the kinds that the blob is made from."""
    objects: dict[tuple[str, ...], tuple[str, str]] = {}
    known: dict[str, list[Obj]] = {kind: [] for kind in _MANIFESTS}
    for path, document in _documents(field, folder, "manifests", texts):
        source = f"{field}: {path}"
        manifest, text = _checked(source, document, _MANIFEST), canonical_json(source, document)
        kind, meta = manifest["kind"], manifest["metadata"]
        key = (manifest["apiVersion"], kind, meta.get("namespace", ""), meta["name"])
        if key in objects:
            first, first_text = objects[key]
            if text != first_text:
                raise InvalidInput(source, f"{first} has another {kind} {quoted(meta['name'])}; remove one.")
            continue
        objects[key] = path, text
        if kind in known:
            known[kind].append(_checked(source, document, _MANIFESTS[kind]))
        if kind == _CSV_KIND:
            errors: list[str] = []
            decode(json.loads(text).get("spec"), CSV_INSTALL, "spec", errors)
            if errors:
                raise InvalidInput(source, f"{first_few(errors, '; ')}.")
    return [base64.b64encode(text.encode()).decode() for _path, text in objects.values()], known


def _documents(
    field: str, folder: str, subfolder: str, texts: Mapping[str, str]
) -> Iterator[tuple[str, Any]]:
    for path, text in texts.items():
        if os.path.dirname(os.path.relpath(path, folder)) == subfolder:
            yield from ((path, document) for document in documents_in(f"{field}: {path}", text))


def _checked(source: str, document: Any, schema: Any) -> Any:
    if not isinstance(document, dict):
        raise InvalidInput(source, "holds a document that is not a mapping.")
    try:
        return typed(document, schema)
    except InvalidInput as error:
        raise InvalidInput(source, error.message) from None


def _gvk(kind: str, group: str, api: Obj) -> Obj:
    return {"type": kind, "value": {"group": group, "kind": api["kind"], "version": api["version"]}}


def _api_properties(where: str, spec: Obj, crds: Sequence[Obj]) -> Iterator[Obj]:
    defined = set()
    for crd in (crd["spec"] for crd in crds):
        for version in filter(None, [crd.get("version"), *(one["name"] for one in crd.get("versions", ()))]):
            defined.add((f"{crd['names']['plural']}.{crd['group']}", version, crd["names"]["kind"]))
            yield _gvk(GVK, crd["group"], {"kind": crd["names"]["kind"], "version": version})
    described, services = spec.get("customresourcedefinitions", {}), spec.get("apiservicedefinitions", {})
    for api in described.get("owned", ()):
        if (api["name"], api["version"], api["kind"]) not in defined:
            owned = f"{quoted(api['name'])} ({api['version']}, {api['kind']})"
            raise InvalidInput(where, f"it owns {owned}, and manifests/ has no such {_CRD_KIND}.")
    yield from (
        _gvk(GVK_REQUIRED, api["name"].partition(".")[2], api) for api in described.get("required", ())
    )
    for part, kind in (("owned", GVK), ("required", GVK_REQUIRED)):
        yield from (_gvk(kind, api["group"], api) for api in services.get(part, ()))


def _declared_properties(where: str, csv: Obj, described: Obj) -> Iterator[Obj]:
    """Those of properties.yaml, dependencies.yaml and the CSV's annotation olm.properties."""
    source = f"{where}: olm.properties"
    annotated = list(documents_in(source, csv["metadata"].get("annotations", {}).get("olm.properties", "")))
    given = _checked(source, {"properties": annotated}, _METADATA)["properties"]
    yield from (one for one in [*given, *described.get("properties", ())] if one.get("type") != PACKAGE)
    for dependency in described.get("dependencies", ()):
        if dependency.get("type") == PACKAGE:
            value = _checked(f"{where}: dependencies", dependency.get("value"), PROPERTY_VALUES[PACKAGE])
            needed = {"packageName": value.get("packageName", ""), "versionRange": value.get("version", "")}
            yield {"type": PACKAGE_REQUIRED, "value": needed}
        else:
            yield {**dependency, "type": GVK_REQUIRED} if dependency.get("type") == GVK else dependency


def _related_images(spec: Obj) -> list[Obj]:
    related = [{"name": "", "image": "", **one} for one in spec.get("relatedImages", ())]
    deployments = spec.get("install", {}).get("spec", {}).get("deployments", ())
    pods = [deployment["spec"]["template"]["spec"] for deployment in deployments]
    used = {container.get("image", "") for pod in pods for part in _POD for container in pod.get(part, ())}
    return related + [
        {"name": "", "image": image} for image in sorted(used - {"", *(one["image"] for one in related)})
    ]


def channel_blobs(blobs: Sequence[Blob], placements: Sequence[Placement]) -> list[Blob]:
    """`blobs`, with the bundles in their channels, and with the packages and channels that were missing."""
    result = list(blobs)
    positions = {
        (one.fields["schema"], package_of(one.fields), one.fields.get("name")): at
        for at, one in enumerate(blobs)
    }
    by_package = grouped((one.package, one) for one in sorted(placements, key=_newest_last))
    for package, bundles in by_package.items():
        channels = _members(bundles)
        if (PACKAGE, package, package) not in positions:
            # A bundle's default channel may be one that only the package's other bundles are in.
            named = [one.default_channel for one in bundles if one.default_channel in channels]
            defaults = named or bundles[-1].channels[:1]
            if len(channels) > 1 and not any(one.default_channel for one in bundles):
                cause = f"has several channels, so metadata/annotations.yaml must set {_DEFAULT_KEY}."
                raise InvalidInput(f"bundles: {bundles[-1].folder}, package {quoted(package)}", cause)
            fields: Obj = {"schema": PACKAGE, "name": package, "defaultChannel": defaults[-1]}
            result.append(Blob(bundles[-1].folder, fields))
        for name, members in channels.items():
            fields = {"schema": CHANNEL, "package": package, "name": name}
            if (position := positions.get((CHANNEL, package, name))) is None:
                position = len(result)
                result.append(Blob(members[-1].folder, fields))
            path, fields, _line = result[position]
            result[position] = Blob(path, {**fields, "entries": _entries(fields.get("entries", []), members)})
    return result


def _newest_last(placement: Placement) -> Any:
    try:
        return parse_version(placement.version), placement.entry["name"]
    except ValueError:
        return parse_version("0.0.0"), ""  # The check of its blob reports this.


def _members(bundles: Sequence[Placement]) -> dict[str, list[Placement]]:
    """As in `opm index add`, a channel also has the bundles that its own bundles replace."""
    by_name = {one.entry["name"]: one for one in bundles}
    names: dict[str, set[str]] = defaultdict(set)
    for bundle in bundles:
        for channel in bundle.channels:
            name = bundle.entry["name"]
            while name in by_name and name not in names[channel]:
                names[channel].add(name)
                name = by_name[name].entry.get("replaces", "")
    return {channel: [one for name, one in by_name.items() if name in names[channel]] for channel in names}


def _entries(given: Sequence[Obj], members: Sequence[Placement]) -> list[Obj]:
    """An entry that `src` gives stays as it is.

    opm finds a channel's head by names alone, so a bundle that only a skipRange supersedes is also named
    by the next bundle with such a range.
    """
    taken = {entry.get("name") for entry in given}
    added = {one.entry["name"]: dict(one.entry) for one in members if one.entry["name"] not in taken}
    heads = heads_of([*(entry for entry in given if entry.get("name")), *added.values()])
    for position, old in enumerate(members):
        if old.entry["name"] in heads:
            newer = (added.get(one.entry["name"], {}) for one in members[position + 1 :])
            if entry := next((one for one in newer if in_range(old.version, one.get("skipRange", ""))), None):
                name = old.entry["name"]
                entry.update(
                    {"skips": [*entry.get("skips", ()), name]} if "replaces" in entry else {"replaces": name}
                )
    return [*given, *added.values()]
