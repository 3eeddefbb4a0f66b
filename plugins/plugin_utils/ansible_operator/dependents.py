"""The objects that resources have made, and the operator's watches on them."""

from __future__ import annotations

from ...module_utils.engine.ownership import owner_selector
from ...module_utils.engine.parallel import parallel
from ...module_utils.kube.client import Client
from ...module_utils.kube.errors import Failure
from ...module_utils.kube.operator_proxy import primary_of
from ...module_utils.kube.resources import Obj, Ref, Resource
from ...module_utils.sync.marks import copies_selector
from .resources import RESOURCE_SYNC, CustomResource


def list_dependents(client: Client, resource: CustomResource) -> dict[Ref, Obj]:
    """The metadata of a ResourceSync's copies; for the other kinds, of all that their module owns, whoever asked for it."""
    kind = resource.kind
    selector = copies_selector(resource.sync_set) if kind is RESOURCE_SYNC else owner_selector(kind.role)

    def read(dependent: Resource) -> list[tuple[Ref, Obj]]:
        try:
            listed = client.list(dependent, labels=selector, metadata_only=True, fresh=True)
        except Failure as failure:
            if failure.reason != "ApiMissing":
                raise
            return []
        return [(Ref.of(dependent, obj), obj) for obj in listed]

    return {ref: obj for found in parallel(read, kind.dependents, len(kind.dependents)) for ref, obj in found}


def start_watches(client: Client, resource: CustomResource, dependents: dict[Ref, Obj]) -> None:
    """The proxy starts to watch a kind when it answers a GET of one such object. A list never does, and a restart forgets all."""
    one_of_each = {ref.resource: ref for ref, obj in dependents.items() if primary_of(obj) == resource.primary}
    parallel(client.get, one_of_each.values(), client.connection.concurrency)
