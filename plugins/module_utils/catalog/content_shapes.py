"""The types that the catalog server expects of a ConfigMap's fields, and a decoder that holds values to them.

A shape is `str`, `int`, `float`, `bool`, `object` (anything), `[shape]`, `MapOf(shape)`, or a dict of field names and shapes.
As in Go, null fits every shape, unknown fields are ignored, and field names match in any letter case.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class MapOf:
    values: Any


class Exact(dict):
    """Fields that the server looks up by name, so that their letter case matters."""


def _texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), str)


_METADATA = {**_texts("name namespace generateName uid resourceVersion"), "labels": MapOf(str), "annotations": MapOf(str)}

_SCHEMA: dict[str, Any] = {**_texts("type format title description pattern"), "required": [str], "enum": [object]}
_SCHEMA.update(minimum=float, maximum=float, minLength=int, maxLength=int, minItems=int, maxItems=int, nullable=bool)
_SCHEMA.update(properties=MapOf(_SCHEMA), allOf=[_SCHEMA], anyOf=[_SCHEMA], oneOf=[_SCHEMA])
CRD = {
    **_texts("apiVersion kind"),
    "metadata": _METADATA,
    "spec": {
        **_texts("group version scope"),
        "names": {**_texts("kind plural singular listKind"), "shortNames": [str], "categories": [str]},
        "versions": [{"name": str, "served": bool, "storage": bool, "schema": {"openAPIV3Schema": _SCHEMA}}],
        "validation": {"openAPIV3Schema": _SCHEMA},
    },
}

_CONTAINER = {
    **_texts("name image imagePullPolicy"),
    "command": [str],
    "args": [str],
    "env": [{**_texts("name value"), "valueFrom": {}}],
    "ports": [{**_texts("name protocol"), "containerPort": int}],
    "volumeMounts": [{**_texts("name mountPath"), "readOnly": bool}],
    "resources": {"limits": {}, "requests": {}},
}
_POD = {
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "serviceAccountName": str,
    "nodeSelector": MapOf(str),
    "terminationGracePeriodSeconds": int,
    "volumes": [{"name": str}],
}
_DEPLOYMENT = {"replicas": int, "selector": {"matchLabels": MapOf(str)}, "template": {"metadata": _METADATA, "spec": _POD}}
_APIS = dict.fromkeys(["owned", "required"], [_texts("name group version kind")])
CSV = {**_texts("apiVersion kind"), "metadata": _METADATA}
CSV_SPEC = Exact(
    version=str,
    replaces=str,
    skips=[str],
    customresourcedefinitions=_APIS,
    apiservicedefinitions=_APIS,
    relatedImages=[_texts("name image")],
)
CSV_INSTALL = {"install": {"strategy": str, "spec": {"deployments": [{"name": str, "spec": _DEPLOYMENT}]}}}

PROPERTIES = [{"type": str, "value": object}]
PROPERTY_VALUES = {
    "olm.label": _texts("label"),
    "olm.package": _texts("packageName version"),
    "olm.gvk": _texts("group kind version"),
}

_DEPRECATION = {"message": str}
PACKAGE = {
    **_texts("packageName defaultChannel"),
    "channels": [{**_texts("name currentCSV"), "deprecation": _DEPRECATION}],
    "deprecation": _DEPRECATION,
}

_NOUNS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list", dict: "a mapping"}


def decode(value: Any, shape: Any, path: str, misfits: list[str]) -> Any:
    """Return the parts of `value` that `shape` names, without null fields. Each part of a wrong type adds to `misfits`."""
    if shape is object:
        return value
    wanted = list if isinstance(shape, list) else dict if isinstance(shape, (dict, MapOf)) else shape
    if value is None:
        return wanted()
    if type(value) is not wanted and not (wanted is float and type(value) is int):
        misfits.append(_misfit(value, wanted, path))
        return wanted()
    if wanted is list:
        return [decode(item, shape[0], f"{path}[{index}]", misfits) for index, item in enumerate(value)]
    if isinstance(shape, MapOf):
        return {key: decode(item, shape.values, f"{path}.{key}", misfits) for key, item in value.items()}
    return _decode_fields(value, shape, path, misfits) if wanted is dict else value


def _decode_fields(value: dict[str, Any], shape: dict[str, Any], path: str, misfits: list[str]) -> dict[str, Any]:
    fold = str if isinstance(shape, Exact) else str.lower
    names = {fold(name): name for name in shape}
    fields = {}
    for key in sorted(value):
        name = names.get(fold(key))
        if name and value[key] is not None:
            fields[name] = decode(value[key], shape[name], f"{path}.{key}" if path else key, misfits)
    return fields


def _misfit(value: Any, wanted: type, path: str) -> str:
    complaint = f"{path or 'the entry'} must be {_NOUNS[wanted]}"
    if isinstance(value, (list, dict, str)):
        return f"{complaint}, not {_NOUNS[type(value)]}"
    return f"{complaint}, but YAML reads it as {json.dumps(value)}" + ("; put it in quotes" if wanted is str else "")
