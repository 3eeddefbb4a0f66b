"""The types that the catalog server expects of a ConfigMap's fields, and a decoder that holds values to them.

A shape is `str`, `int`, `float`, `bool`, `object` (anything), `[shape]`, `MapOf(shape)`, a `Scalar`, or a dict of field
names and shapes. As in Go, null fits every shape, unknown fields are ignored, and field names match in any letter case.
"""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple


class MapOf(NamedTuple):
    values: Any


class Scalar(NamedTuple):
    """A type that decodes itself. `pattern` matches the JSON that it takes."""

    noun: str
    pattern: str


class IfMapping(dict):
    """Fields that apply only if the value is a mapping. Any other value fits."""


class Exact(dict):
    """Fields that the server looks up by name, so that their letter case matters."""


def _texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), str)


_TIME = Scalar("a time such as 2026-01-31T12:00:00Z", r'"\d{4}-\d\d-\d\dT\d\d?:\d\d:\d\d([.,]\d+)?(Z|[-+]\d\d:\d\d)"')
_QUANTITY = Scalar("a quantity such as 100m or 64Mi", r'(?!"")"? *[-+]?\d*(\.\d*)?([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)? *"?')
_PORT = Scalar("a port's number or name", r'-?\d+|".*"')

_METADATA = {
    **_texts("name namespace generateName uid resourceVersion"),
    "creationTimestamp": _TIME,
    "labels": MapOf(str),
    "annotations": MapOf(str),
}

_SCHEMA: dict[str, Any] = {**_texts("type format title description pattern"), "required": [str], "enum": [object]}
_SCHEMA.update(minimum=float, maximum=float, minLength=int, maxLength=int, minItems=int, maxItems=int, nullable=bool)
_SCHEMA.update(properties=MapOf(_SCHEMA), allOf=[_SCHEMA], anyOf=[_SCHEMA], oneOf=[_SCHEMA], items=IfMapping())
_SCHEMA["items"].update(_SCHEMA)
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

_SECURITY = {"runAsNonRoot": bool, "runAsUser": int, "runAsGroup": int}
_PROBE = {
    **dict.fromkeys(["initialDelaySeconds", "periodSeconds", "timeoutSeconds", "failureThreshold", "successThreshold"], int),
    "httpGet": {"path": str, "port": _PORT},
    "tcpSocket": {"port": _PORT},
    "exec": {"command": [str]},
}
_CONTAINER = {
    **dict.fromkeys(["livenessProbe", "readinessProbe", "startupProbe"], _PROBE),
    **_texts("name image imagePullPolicy"),
    "command": [str],
    "args": [str],
    "env": [{**_texts("name value"), "valueFrom": {}}],
    "ports": [{**_texts("name protocol"), "containerPort": int}],
    "volumeMounts": [{**_texts("name mountPath"), "readOnly": bool}],
    "resources": {"limits": MapOf(_QUANTITY), "requests": MapOf(_QUANTITY)},
    "securityContext": {**_SECURITY, "allowPrivilegeEscalation": bool, "privileged": bool, "readOnlyRootFilesystem": bool},
}
_POD = {
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "serviceAccountName": str,
    "securityContext": {**_SECURITY, "fsGroup": int},
    "nodeSelector": MapOf(str),
    "terminationGracePeriodSeconds": int,
    "volumes": [{"name": str}],
}
_DEPLOYMENT = {"replicas": int, "selector": {"matchLabels": MapOf(str)}, "template": {"metadata": _METADATA, "spec": _POD}}
_APIS = {relation: [_texts("name group version kind")] for relation in ("owned", "required")}
CSV = {**_texts("apiVersion kind"), "metadata": _METADATA}
CSV_SPEC = Exact(
    version=str,
    replaces=str,
    skips=[str],
    customresourcedefinitions=_APIS,
    apiservicedefinitions=_APIS,
    relatedImages=[_texts("name image")],
)
CSV_API_SERVICES = Exact(apiservicedefinitions={"owned": [object], "required": [object]})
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
    if shape is object or (isinstance(shape, IfMapping) and not isinstance(value, dict)):
        return value
    if isinstance(shape, Scalar):
        if value is not None and (isinstance(value, (list, dict)) or not re.fullmatch(shape.pattern, json.dumps(value))):
            misfits.append(f"{path} must be {shape.noun}")
        return value
    wanted = list if isinstance(shape, list) else dict if isinstance(shape, (dict, MapOf)) else shape
    if value is None:
        return wanted()
    if type(value) is not wanted and not (wanted is float and type(value) is int):
        misfits.append(_misfit(value, wanted, path))
        return wanted()
    if isinstance(value, list):
        return [decode(item, shape[0], f"{path}[{index}]", misfits) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if isinstance(shape, MapOf):
        return {key: decode(item, shape.values, f"{path}.{key[:100]}", misfits) for key, item in value.items()}
    return _decode_fields(value, shape, path, misfits)


def _decode_fields(value: dict[str, Any], shape: dict[str, Any], path: str, misfits: list[str]) -> dict[str, Any]:
    spellings = {} if isinstance(shape, Exact) or value.keys() <= shape.keys() else {name.lower(): name for name in shape}
    fields = {}
    for key in sorted(value):
        name = key if key in shape else spellings.get(key.lower())
        if name and value[key] is not None:
            fields[name] = decode(value[key], shape[name], f"{path}.{key}" if path else key, misfits)
    return fields


def _misfit(value: Any, wanted: type, path: str) -> str:
    complaint = f"{path or 'the entry'} must be {_NOUNS[wanted]}"
    if isinstance(value, (list, dict, str)):
        return f"{complaint}, not {_NOUNS[type(value)]}"
    return f"{complaint}, but YAML reads it as {json.dumps(value)}" + ("; put it in quotes" if wanted is str else "")
