"""The fields of the manifests we take, so that a misspelt one is named here and not dropped by the API server.

A shape is `str`, `int`, `bool`, `object` (anything), a tuple of allowed texts, `[shape]`, `{str: shape}` for a mapping with
free keys, or a dict of field names. A name that ends in `!` is required.
"""

from __future__ import annotations

import re
from typing import Any

from ..engine.names import check_text, quoted, suggestion
from ..kube.errors import InvalidInput

_REQUIREMENT = {"key!": str, "operator!": ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"), "values": [str]}
_NODE_TERM = {"matchExpressions": [_REQUIREMENT], "matchFields": [_REQUIREMENT]}
_SELECTOR = {"matchExpressions": [_REQUIREMENT], "matchLabels": {str: str}}
_POD_TERM = {
    "topologyKey!": str,
    "labelSelector": _SELECTOR,
    "namespaceSelector": _SELECTOR,
    "namespaces": [str],
    "matchLabelKeys": [str],
    "mismatchLabelKeys": [str],
}
_POD_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": [_POD_TERM],
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight!": int, "podAffinityTerm!": _POD_TERM}],
}
_NODE_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms!": [_NODE_TERM]},
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight!": int, "preference!": _NODE_TERM}],
}
_TOLERATION = {
    "key": str,
    "operator": ("", "Equal", "Exists", "Gt", "Lt"),
    "value": str,
    "effect": ("", "NoSchedule", "PreferNoSchedule", "NoExecute"),
    "tolerationSeconds": int,
}
_POD_CONFIG = {
    "affinity": {"nodeAffinity": _NODE_AFFINITY, "podAffinity": _POD_AFFINITY, "podAntiAffinity": _POD_AFFINITY},
    "extractContent": {"catalogDir!": str, "cacheDir": str},
    "memoryTarget": object,
    "nodeSelector": {str: str},
    "priorityClassName": str,
    "securityContextConfig": ("legacy", "restricted"),
    "tolerations": [_TOLERATION],
}
SPEC = {
    "sourceType!": ("grpc", "configmap", "internal"),
    "address": str,
    "configMap": str,
    "description": str,
    "displayName": str,
    "grpcPodConfig": _POD_CONFIG,
    "icon": {"base64data!": str, "mediatype!": str},
    "image": str,
    "priority": int,
    "publisher": str,
    "secrets": [str],
    "updateStrategy": {"registryPoll": {"interval": str}},
}
_SET_BY_SERVERS = (
    "creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName generation managedFields "
    "ownerReferences resourceVersion selfLink uid"
)
METADATA = {
    "name!": str,
    "namespace": str,
    "labels": {str: str},
    "annotations": {str: str},
    **dict.fromkeys(_SET_BY_SERVERS.split(), object),
}
CATALOG_SOURCE = {
    "apiVersion": ("operators.coreos.com/v1alpha1",),
    "kind": str,
    "metadata!": METADATA,
    "spec!": SPEC,
    "status": object,
}
CONFIG_MAP = {
    "apiVersion": ("v1",),
    "kind": str,
    "metadata!": METADATA,
    "data": {str: str},
    "binaryData": {str: str},
    "immutable": bool,
}
_WORDS = {int: "a whole number", bool: "true or false", list: "a list", dict: "a mapping"}


def conform(value: Any, shape: Any, path: str = "", *, strict: bool = True) -> Any:
    """`value` without nulls, and with quoted numbers as numbers.

    Unless `strict`, unknown fields pass: a stored object may come from a newer CRD.
    """
    if shape is object:
        return value
    if shape is str or isinstance(shape, tuple):
        check_text(path, value)
        if isinstance(shape, tuple) and value not in shape:
            raise InvalidInput(path, f"{quoted(value)} is not one of {', '.join(filter(None, shape))}.")
        return value
    if shape is int and isinstance(value, str) and re.fullmatch(r"[+-]?[0-9]{1,18}", value):
        return int(value)
    if shape is bool and isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    _check_type(value, shape if isinstance(shape, type) else type(shape), path)
    if isinstance(shape, list):
        return [conform(item, shape[0], f"{path}[{index}]", strict=strict) for index, item in enumerate(value)]
    if not isinstance(shape, dict):
        return value
    if str in shape:
        return {str(key): conform("" if item is None else item, shape[str], f"{path}.{key}") for key, item in value.items()}
    return _conform_fields(value, shape, f"{path}." if path else "", strict)


def _check_type(value: Any, expected: type, path: str) -> None:
    if type(value) is not expected:
        raise InvalidInput(path, f"must be {_WORDS[expected]}.")


def check_field_names(value: dict, shape: dict, prefix: str = "") -> None:
    fields = [name.rstrip("!") for name in shape]
    for name in map(str, value):
        if name not in fields:
            advice = suggestion(name, fields) or f" The fields here are {', '.join(fields)}."
            raise InvalidInput(prefix + name[:80], f"is not a field.{advice}")


def _conform_fields(value: dict, shape: dict, prefix: str, strict: bool) -> dict:
    fields = {name.rstrip("!"): inner for name, inner in shape.items()}
    if strict:
        check_field_names(value, shape, prefix)
    for name in shape:
        if name.endswith("!") and value.get(name[:-1]) is None:
            raise InvalidInput(prefix + name[:-1], "is required.")
    given = {name: item for name, item in value.items() if item is not None}
    return {name: conform(item, fields.get(name, object), prefix + name, strict=strict) for name, item in given.items()}
