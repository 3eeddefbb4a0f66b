"""Names for kinds of object and for single objects, and their URLs."""

from __future__ import annotations

import json
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote

Obj = dict[str, Any]

# Our annotation on an object that an admission webhook changed. Such an object keeps its managedFields, which
# tell the webhook's change from a later edit.
ADMITTED = "reconcile.kube/admitted"


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str

    def path(self, namespace: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{api_path(self.api_version)}{scope}/{self.plural}"


class Ref(NamedTuple):
    """One object. `namespace` is empty for cluster-scoped kinds, `cluster` for the task's own connection."""

    resource: Resource
    namespace: str
    name: str
    cluster: str = ""

    @classmethod
    def of(cls, resource: Resource, obj: Obj, cluster: str = "") -> Ref:
        return cls(resource, obj["metadata"].get("namespace", ""), obj["metadata"]["name"], cluster)

    def path(self, subresource: str = "") -> str:
        path = f"{self.resource.path(self.namespace)}/{quote(self.name, safe='')}"
        return f"{path}/{subresource}" if subresource else path

    def describe(self) -> dict[str, str]:
        """The fields that name this object in a result."""
        fields = {
            "cluster": self.cluster,
            "kind": self.resource.kind,
            "namespace": self.namespace,
            "name": self.name,
        }
        return {key: value for key, value in fields.items() if value}

    def sort_key(self) -> tuple[str, str, str, str]:
        return (self.cluster, self.resource.kind, self.namespace, self.name)

    def __str__(self) -> str:
        location = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"{self.resource.kind} {location}" + (f" in cluster {self.cluster}" if self.cluster else "")


@cache
def api_path(api_version: str) -> str:
    return f"/apis/{quote(api_version)}" if "/" in api_version else f"/api/{quote(api_version)}"


def json_object(text: str | bytes) -> Obj | None:
    """None unless the text is a JSON object."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def labels_of(obj: Obj | None) -> dict[str, str]:
    return (obj["metadata"].get("labels") or {}) if obj else {}


def annotations_of(obj: Obj | None) -> dict[str, str]:
    return (obj["metadata"].get("annotations") or {}) if obj else {}


def version_of(obj: Obj) -> int:
    """Versions of one kind in one cluster are ordered. 0 for an extension server's that is not a number."""
    text = obj["metadata"].get("resourceVersion", "")
    return int(text) if text.isdecimal() else 0


def is_terminating(obj: Obj) -> bool:
    return "deletionTimestamp" in obj["metadata"]


CONFIG_MAP = Resource("v1", "ConfigMap", "configmaps")
EVENT = Resource("v1", "Event", "events")
NAMESPACE = Resource("v1", "Namespace", "namespaces")
POD = Resource("v1", "Pod", "pods")
SECRET = Resource("v1", "Secret", "secrets")
SERVICE_ACCOUNT = Resource("v1", "ServiceAccount", "serviceaccounts")
DEPLOYMENT = Resource("apps/v1", "Deployment", "deployments")
