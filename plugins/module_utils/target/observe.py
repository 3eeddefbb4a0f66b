"""What target_config reads from the cluster."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..engine.parallel import attempt, parallel
from ..kube.client import Client
from ..kube.errors import NAMESPACE_MISSING, NAMESPACE_TERMINATING, Failure
from ..kube.resources import CONFIG_MAP, NAMESPACE, Obj, Ref, is_terminating
from .addresses import cluster_family
from .openshift import NETWORK, find

MAX_SINGLE_READS = 8


def read_configmaps(client: Client, refs: Sequence[Ref]) -> dict[Ref, Obj | Failure | None]:
    """ConfigMaps of one namespace: a few by name, many with one list."""
    if len(refs) > MAX_SINGLE_READS:
        try:
            return _listed(client, refs)
        except Failure as failure:
            if failure.reason != "Forbidden":
                raise
    found = parallel(lambda ref: attempt(partial(client.get, ref, fresh=True)), refs, client.connection.concurrency)
    return dict(zip(refs, found))


def _listed(client: Client, refs: Sequence[Ref]) -> dict[Ref, Obj | Failure | None]:
    names = {ref.name for ref in refs}
    items = client.list(
        CONFIG_MAP, refs[0].namespace, fresh=True, keep=lambda one: one if one["metadata"]["name"] in names else None
    )
    owned = next((item for item in items if item["metadata"].get("ownerReferences")), None)
    if owned:
        client.get(Ref.of(CONFIG_MAP, owned))  # The Ansible Operator starts to watch a kind on a GET, never on a list.
    by_name = {item["metadata"]["name"]: item for item in items}
    return {ref: by_name.get(ref.name) for ref in refs}


def read_ip_family(client: Client) -> str:
    try:
        network = find(client, NETWORK)
    except Failure as failure:
        # Guessing IPv4 here would move an IPv6 cluster's members off their addresses.
        raise Failure(failure.reason, f"Set ip_family, since {NETWORK} cannot be read. {failure.message}") from None
    return cluster_family(network) if network else "ipv4"


def namespace_obstacle(client: Client, name: str) -> Failure | None:
    """What a real run would hear on creating something there, as far as we may look."""
    found = attempt(partial(client.get, Ref(NAMESPACE, "", name)))
    if found is None:
        return Failure(*NAMESPACE_MISSING)
    if not isinstance(found, Failure) and is_terminating(found):
        return Failure(*NAMESPACE_TERMINATING)
    return None
