"""The fields of the manifests that we take, so that a misspelt one is an error.

The API server would silently drop it. `schema_of` explains the notation.
"""

from __future__ import annotations

from .._engine.schema import schema_of

_REQUIREMENT = {
    "key!": str,
    "operator!": ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
    "values": [str],
}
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
    "affinity": {
        "nodeAffinity": _NODE_AFFINITY,
        "podAffinity": _POD_AFFINITY,
        "podAntiAffinity": _POD_AFFINITY,
    },
    "extractContent": {"catalogDir!": str, "cacheDir": str},
    "memoryTarget": object,
    "nodeSelector": {str: str},
    "priorityClassName": str,
    "securityContextConfig": ("legacy", "restricted"),
    "tolerations": [_TOLERATION],
}
_SPEC = {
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
    "creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName generation "
    "managedFields ownerReferences resourceVersion selfLink uid"
)
_METADATA = {
    "name!": str,
    "namespace": str,
    "labels": {str: str},
    "annotations": {str: str},
    **dict.fromkeys(_SET_BY_SERVERS.split(), object),
}
CATALOG_SOURCE = schema_of(
    {
        "apiVersion": ("operators.coreos.com/v1alpha1",),
        "kind": str,
        "metadata!": _METADATA,
        "spec!": _SPEC,
        "status": object,
    }
)
CONFIG_MAP = schema_of(
    {
        "apiVersion": ("v1",),
        "kind": str,
        "metadata!": _METADATA,
        "data": {str: str},
        "binaryData": {str: str},
        "immutable": bool,
    }
)
_IMAGE_SOURCE = {"type!": ("Image",), "image!": {"ref!": str, "pollIntervalMinutes": int}}
CLUSTER_CATALOG = schema_of(
    {
        "apiVersion": ("olm.operatorframework.io/v1",),
        "kind": str,
        "metadata!": _METADATA,
        "spec!": {
            "source!": _IMAGE_SOURCE,
            "priority": int,
            "availabilityMode": ("Available", "Unavailable"),
        },
        "status": object,
    }
)
