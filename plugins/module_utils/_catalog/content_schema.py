"""The types that the catalog server expects in a ConfigMap's content, checked as Go's JSON decoder does."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

from .._engine.schema import TYPE_NAMES, Schema, Walker, schema_of
from .._kube.resources import Obj


class _ContentWalker(Walker):
    """As in Go, null fits every type, unknown fields are ignored, and field names match in any case."""

    def __init__(self, root: Schema, root_path: str, errors: list[str]) -> None:
        super().__init__(root, root_path)
        self._errors = errors

    def match_fields(self, value: Obj, schema: Schema, path: str) -> Obj:
        exact = schema.extra.get("case_sensitive") or value.keys() <= schema.fields.keys()
        names = {} if exact else {name.lower(): name for name in schema.fields}
        # The server sorts the keys when it turns YAML into JSON, and the last of two spellings wins.
        given = {names.get(key.lower(), key): value[key] for key in sorted(value) if value[key] is not None}
        return {name: item for name, item in given.items() if name in schema.fields}

    def convert(self, value: Any, schema: Schema, path: str) -> Any:
        wanted, pattern = schema.type, schema.extra.get("pattern")
        if pattern and value is not None and not re.fullmatch(pattern, json.dumps(value)):
            self._errors.append(f"{path} must be {schema.extra['noun']}")
        if wanted in (object, type(value)) or (wanted is float and type(value) is int):
            return value
        error = f"{path or 'the entry'} must be {TYPE_NAMES[wanted]}"
        if isinstance(value, (list, dict, str)):
            self._errors.append(f"{error}, not {TYPE_NAMES[type(value)]}")
        elif value is not None:
            advice = "; put it in quotes" if wanted is str else ""
            self._errors.append(f"{error}, but YAML reads it as {json.dumps(value)}{advice}")
        return wanted()


def decode(value: Any, schema: Schema, path: str, errors: list[str]) -> Any:
    """The parts of `value` that `schema` names. A part of the wrong type adds to `errors` and is emptied."""
    return _ContentWalker(schema, path, errors).check(value)


def _scalar(noun: str, pattern: str) -> Schema:
    """A Go type with a decoder of its own. `pattern` matches the JSON that it takes."""
    return Schema(extra={"noun": noun, "pattern": pattern})


def _case_sensitive(**fields: Any) -> Schema:
    """Fields that the server looks up by their exact name."""
    return replace(schema_of(fields), extra={"case_sensitive": True})


def text_fields(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), str)


_TIME = _scalar(
    "a time such as 2026-01-31T12:00:00Z", r'"\d{4}-\d\d-\d\dT\d\d?:\d\d:\d\d([.,]\d+)?(Z|[-+]\d\d:\d\d)"'
)
# Not kubernetes.utils.parse_quantity, which accepts forms such as 64K on which the server exits.
_QUANTITY = _scalar(
    "a quantity such as 100m or 64Mi", r'(?!"")"? *[-+]?\d*(\.\d*)?([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)? *"?'
)
_PORT = _scalar("a port's number or name", r'-?\d+|".*"')

_METADATA = {
    **text_fields("name namespace generateName uid resourceVersion"),
    "creationTimestamp": _TIME,
    "labels": {str: str},
    "annotations": {str: str},
}

_SCHEMA = schema_of(
    {
        **text_fields("type format title description pattern"),
        **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems"], int),
        **dict.fromkeys(["minimum", "maximum"], float),
        "nullable": bool,
        "required": [str],
        "enum": [object],
    }
)
_SCHEMA.fields.update(
    dict.fromkeys(["allOf", "anyOf", "oneOf"], schema_of([_SCHEMA])),
    properties=schema_of({str: _SCHEMA}),
    items=Schema(object, _SCHEMA.fields),  # It is checked only if it is a mapping.
)
CRD = schema_of(
    {
        **text_fields("apiVersion kind"),
        "metadata": _METADATA,
        "spec": {
            **text_fields("group version scope"),
            "names": {
                **text_fields("kind plural singular listKind"),
                "shortNames": [str],
                "categories": [str],
            },
            "versions": [
                {"name": str, "served": bool, "storage": bool, "schema": {"openAPIV3Schema": _SCHEMA}}
            ],
            "validation": {"openAPIV3Schema": _SCHEMA},
        },
    }
)

_SECURITY = {"runAsNonRoot": bool, "runAsUser": int, "runAsGroup": int}
_PROBE = {
    **dict.fromkeys(
        ["initialDelaySeconds", "periodSeconds", "timeoutSeconds", "failureThreshold", "successThreshold"],
        int,
    ),
    "httpGet": {"path": str, "port": _PORT},
    "tcpSocket": {"port": _PORT},
    "exec": {"command": [str]},
}
_CONTAINER = {
    **dict.fromkeys(["livenessProbe", "readinessProbe", "startupProbe"], _PROBE),
    **text_fields("name image imagePullPolicy"),
    "command": [str],
    "args": [str],
    "env": [{**text_fields("name value"), "valueFrom": {}}],
    "ports": [{**text_fields("name protocol"), "containerPort": int}],
    "volumeMounts": [{**text_fields("name mountPath"), "readOnly": bool}],
    "resources": {"limits": {str: _QUANTITY}, "requests": {str: _QUANTITY}},
    "securityContext": {
        **_SECURITY,
        "allowPrivilegeEscalation": bool,
        "privileged": bool,
        "readOnlyRootFilesystem": bool,
    },
}
_POD = {
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "serviceAccountName": str,
    "securityContext": {**_SECURITY, "fsGroup": int},
    "nodeSelector": {str: str},
    "terminationGracePeriodSeconds": int,
    "volumes": [{"name": str}],
}
_DEPLOYMENT = {
    "replicas": int,
    "selector": {"matchLabels": {str: str}},
    "template": {"metadata": _METADATA, "spec": _POD},
}
_APIS = {relation: [text_fields("name group version kind")] for relation in ("owned", "required")}
CSV = schema_of({**text_fields("apiVersion kind"), "metadata": _METADATA})
CSV_SPEC = _case_sensitive(
    version=str,
    replaces=str,
    skips=[str],
    customresourcedefinitions=_APIS,
    apiservicedefinitions=_APIS,
    relatedImages=[text_fields("name image")],
)
CSV_API_SERVICES = _case_sensitive(apiservicedefinitions={"owned": [object], "required": [object]})
CSV_INSTALL = schema_of(
    {"install": {"strategy": str, "spec": {"deployments": [{"name": str, "spec": _DEPLOYMENT}]}}}
)

PROPERTIES = schema_of([{"type": str, "value": object}])
PROPERTY_VALUES = {
    "olm.label": schema_of(text_fields("label")),
    "olm.package": schema_of(text_fields("packageName version")),
    "olm.gvk": schema_of(text_fields("group kind version")),
}

_DEPRECATION = {"message": str}
PACKAGE = schema_of(
    {
        **text_fields("packageName defaultChannel"),
        "channels": [{**text_fields("name currentCSV"), "deprecation": _DEPRECATION}],
        "deprecation": _DEPRECATION,
    }
)
ENTRIES = schema_of([object])
