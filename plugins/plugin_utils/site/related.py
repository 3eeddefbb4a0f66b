"""The related objects of a ClusterOperator, from what the file declares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Callable

from ...module_utils.kube.resources import Obj
from ...module_utils.status.options import MAX_RELATED_OBJECTS

_Entry = tuple[str, str, Any, Any]  # Group, resource, namespace and name.
_MAX_NAME = 253


def related_objects(variable: Callable[[str], Any], results: Mapping[str, Obj]) -> list[Obj]:
    """The sources, catalogs and rendered ConfigMaps, and their namespaces. Copies can be thousands, and are left out.

    The variables may be the very ones that a role has refused, so whatever is malformed is passed over.
    """
    entries = {
        (group, resource, namespace, name)
        for group, resource, namespace, name in _declared(variable, results)
        if namespace and all(isinstance(text, str) and len(text) <= _MAX_NAME for text in (namespace, name))
    }
    namespaces = [{"group": "", "resource": "namespaces", "name": name} for name in sorted({entry[2] for entry in entries})]
    objects = [dict(zip(("group", "resource", "namespace", "name"), entry)) for entry in sorted(entries)]
    return (namespaces + objects)[:MAX_RELATED_OBJECTS]


def _declared(variable: Callable[[str], Any], results: Mapping[str, Obj]) -> Iterator[_Entry]:
    wanted = {role for role in results if str(variable(f"{role}_state")).lower() != "absent"}
    if "resource_sync" in wanted:
        for rule in _mappings(variable("resource_sync_rules")):
            resource = {"secret": "secrets", "configmap": "configmaps"}.get(str(rule.get("kind")).lower())
            for source in _mappings([rule.get("source")]):
                if resource and not source.get("cluster"):
                    yield "", resource, source.get("namespace"), source.get("name")
    if "catalog_registry" in wanted:
        # An empty name stands for every catalog in the namespace.
        unread = [{"namespace": variable("catalog_registry_namespace"), "name": ""}]
        for catalog in results["catalog_registry"].get("catalogs") or unread:
            yield "operators.coreos.com", "catalogsources", catalog.get("namespace"), catalog.get("name")
    if "target_config" in wanted:
        namespace = variable("target_config_namespace")
        for configmap in _mappings(variable("target_config_configmaps")):
            yield "", "configmaps", namespace, configmap.get("name")


def _mappings(value: Any) -> list[Obj]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
