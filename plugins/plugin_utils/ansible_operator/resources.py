"""The operator's custom resources. The operator in deploy/operator is the only user of this folder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils.catalog.model import CATALOG_SOURCE, NETWORK_POLICY, ROLE, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT
from ...module_utils.engine.operator import Operator
from ...module_utils.kube.client import Client
from ...module_utils.kube.resources import CONFIG_MAP, DEPLOYMENT, SECRET, Obj, Ref, Resource, is_terminating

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
        """How the objects that it makes name it."""
        return f"{self.ref.resource.kind}.{GROUP}/{self.ref.name}"

    @property
    def sync_set(self) -> str:
        """The prefix keeps it apart from a playbook's set of the same name, which it would prune."""
        return f"operator.{self.ref.name}"


def list_resources(client: Client, kind: Kind) -> list[CustomResource]:
    return [CustomResource.of(kind, obj) for obj in client.list(kind.resource, fresh=True)]
