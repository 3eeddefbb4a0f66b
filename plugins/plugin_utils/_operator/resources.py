"""The operator's custom resources, and the objects that they make. Only deploy/operator uses this folder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils._catalog.model import CATALOG_SOURCE, NETWORK_POLICY, ROLE, ROLE_BINDING, SERVICE
from ...module_utils._engine.operator import Operator
from ...module_utils._engine.ownership import owner_selector
from ...module_utils._engine.parallel import parallel
from ...module_utils._kube.client import Client
from ...module_utils._kube.errors import Failure
from ...module_utils._kube.operator_proxy import primary_of
from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import (
    CONFIG_MAP,
    DEPLOYMENT,
    SECRET,
    SERVICE_ACCOUNT,
    Obj,
    Ref,
    Resource,
    is_terminating,
)
from ...module_utils._sync.metadata import copies_selector

GROUP = "reconcile.kube"


class Kind(NamedTuple):
    resource: Resource
    role: str  # Also the name of its module.
    degraded: str  # The type of the module's Degraded condition.
    dependents: tuple[Resource, ...]  # What it makes, and the operator watches.

    @property
    def variable(self) -> str:
        """Where ansible-operator puts the resource."""
        return f"_reconcile_kube_{self.resource.kind.lower()}"


RESOURCE_SYNC = Kind(
    Resource(f"{GROUP}/v1alpha1", "ResourceSync", "resourcesyncs"),
    "resource_sync",
    "ResourceSyncControllerDegraded",
    (SECRET, CONFIG_MAP),
)
CATALOG_REGISTRY = Kind(
    Resource(f"{GROUP}/v1alpha1", "CatalogRegistry", "catalogregistries"),
    "catalog_registry",
    "CatalogRegistryDegraded",
    (CATALOG_SOURCE, CONFIG_MAP, DEPLOYMENT, NETWORK_POLICY, ROLE, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT),
)
TARGET_CONFIG = Kind(
    Resource(f"{GROUP}/v1alpha1", "TargetConfig", "targetconfigs"),
    "target_config",
    "TargetConfigControllerDegraded",
    (CONFIG_MAP,),
)
KINDS = (RESOURCE_SYNC, CATALOG_REGISTRY, TARGET_CONFIG)


@dataclass(frozen=True)
class CustomResource(Operator):
    kind: Kind

    @classmethod
    def of(cls, kind: Kind, obj: Obj) -> CustomResource:
        return cls(Ref.of(kind.resource, obj), obj, "status", kind)

    @property
    def status(self) -> Obj:
        return self.observed.get("status") or {}

    @property
    def deleting(self) -> bool:
        return is_terminating(self.observed)

    @property
    def primary(self) -> str:
        """How the annotations of its dependents name it."""
        return f"{self.ref.resource.kind}.{GROUP}/{self.ref.name}"

    @property
    def sync_set(self) -> str:
        """Without the prefix, the resource would prune a playbook's sync set of the same name."""
        return f"operator.{self.ref.name}"


def list_resources(client: Client, kind: Kind) -> list[CustomResource]:
    return [CustomResource.of(kind, obj) for obj in client.list(kind.resource, fresh=True)]


def list_dependents(client: Client, resource: CustomResource) -> dict[Ref, Obj]:
    """The metadata of a ResourceSync's copies, or of every object that another kind's module manages."""
    kind = resource.kind
    selector = copies_selector(resource.sync_set) if kind is RESOURCE_SYNC else owner_selector(kind.role)

    def read(dependent: Resource) -> list[tuple[Ref, Obj]]:
        try:
            listed = client.list(dependent, labels=selector, metadata_only=True, fresh=True)
        except Failure as failure:
            if failure.reason != Reason.API_MISSING:
                raise
            return []
        return [(Ref.of(dependent, obj), obj) for obj in listed]

    return {ref: obj for found in parallel(read, kind.dependents, len(kind.dependents)) for ref, obj in found}


def start_watches(client: Client, resource: CustomResource, dependents: dict[Ref, Obj]) -> None:
    """Gets one dependent of each kind, which makes the operator's proxy watch that kind until it restarts."""
    one_of_each = {
        ref.resource: ref for ref, obj in dependents.items() if primary_of(obj) == resource.primary
    }
    parallel(client.get, one_of_each.values(), client.connection.concurrency)
