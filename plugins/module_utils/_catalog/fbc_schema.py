"""The blobs of a file-based catalog, with the types that opm needs their fields to have."""

from __future__ import annotations

from typing import Any

from .._engine.schema import TYPE_NAMES, Schema, Walker, schema_of
from .._kube.errors import InvalidInput
from .._kube.resources import Obj
from .content_schema import text_fields

PACKAGE, CHANNEL, BUNDLE, DEPRECATIONS = "olm.package", "olm.channel", "olm.bundle", "olm.deprecations"
GVK, GVK_REQUIRED, PACKAGE_REQUIRED = "olm.gvk", "olm.gvk.required", "olm.package.required"
BUNDLE_OBJECT, CSV_METADATA = "olm.bundle.object", "olm.csv.metadata"


_META = text_fields("schema package name")
PROPERTIES = [{"type": str, "value": object}]
_ENTRY = {**text_fields("name replaces skipRange"), "skips": [str]}
_BLOBS = {
    PACKAGE: {**text_fields("defaultChannel description"), "icon": text_fields("base64data mediatype")},
    CHANNEL: {"entries": [_ENTRY]},
    BUNDLE: {"image": str, "relatedImages": [text_fields("name image")]},
}
BLOB = schema_of(_META)
BLOBS = {name: schema_of({**_META, **fields, "properties": PROPERTIES}) for name, fields in _BLOBS.items()}
BLOBS[DEPRECATIONS] = schema_of(
    {**_META, "entries": [{"reference": text_fields("schema name"), "message": str}]}
)

_GVK = text_fields("group kind version")
_LINK = text_fields("name url")
_DESCRIPTOR = {**text_fields("path displayName description"), "x-descriptors": [str]}
_API = {
    **text_fields("name version kind displayName description"),
    "resources": [text_fields("name kind version")],
    **{f"{part}Descriptors": [_DESCRIPTOR] for part in ("spec", "status", "action")},
}
_API_SERVICE = {**_API, **text_fields("group deploymentName"), "containerPort": int}
# The fields that a CSV's spec and the property olm.csv.metadata have in common.
CSV_DESCRIPTION = {
    **text_fields("description displayName maturity minKubeVersion"),
    "installModes": [{"type": str, "supported": bool}],
    "keywords": [str],
    "links": [_LINK],
    "maintainers": [text_fields("name email")],
    "nativeAPIs": [_GVK],
    "provider": _LINK,
}
_CSV_METADATA = {
    **CSV_DESCRIPTION,
    "annotations": {str: str},
    "labels": {str: str},
    "apiServiceDefinitions": {"owned": [_API_SERVICE], "required": [_API_SERVICE]},
    "crdDescriptions": {"owned": [_API], "required": [_API]},
}
PROPERTY_VALUES = {
    PACKAGE: schema_of(text_fields("packageName version release")),
    PACKAGE_REQUIRED: schema_of(text_fields("packageName versionRange")),
    GVK: schema_of(_GVK),
    GVK_REQUIRED: schema_of(_GVK),
    BUNDLE_OBJECT: schema_of({"data": str}),
    CHANNEL: schema_of({"channelName": str, "priority": int}),
    CSV_METADATA: schema_of(_CSV_METADATA),
}


class _BlobWalker(Walker):
    """Reads as Go's JSON decoder does: a field's name in any letter case, and null as an empty value."""

    def match_fields(self, value: Obj, schema: Schema, path: str) -> Obj:
        if value.keys() <= schema.fields.keys():
            return value
        names, matched = {name.lower(): name for name in schema.fields}, {}
        for key, item in value.items():
            name = names.get(str(key).lower(), str(key))
            if name in matched:
                raise InvalidInput(f"{path}.{name}".lstrip("."), "is given twice, in different letter case.")
            matched[name] = item
        return matched

    def walk_fields(self, value: Obj, schema: Schema, path: str) -> Obj:
        walked = super().walk_fields(value, schema, path)
        # A property's value may be null, but not missing.
        return {"value": None, **walked} if "value" in schema.fields and "value" in value else walked

    def convert(self, value: Any, schema: Schema, path: str) -> Any:
        if value is None and schema.type is not object:
            return schema.type()
        if schema.type in (int, bool) and isinstance(value, str):
            raise InvalidInput(path, f"must be {TYPE_NAMES[schema.type]}, without quotes.")
        return value if type(value) is schema.type else super().convert(value, schema, path)


def typed(value: Any, schema: Schema, path: str = "") -> Any:
    """The value with its fields under their usual names. Unknown fields stay. Raises `InvalidInput`."""
    return _BlobWalker(schema, path, strict=False).check(value)
