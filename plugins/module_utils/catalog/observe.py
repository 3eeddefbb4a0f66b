"""All reads. Their number grows with namespaces and pages, never with catalogs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from ..engine.parallel import attempt, parallel
from ..kube.client import Client
from ..kube.errors import Failure
from ..kube.resources import CONFIG_MAP, DEPLOYMENT, NAMESPACE, POD, Obj, Ref, Resource
from . import marks
from .model import CATALOG_SOURCE, NETWORK_POLICY, REPLICA_SET, ROLE, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT
from .modes import Cluster
from .scope import Scope

EVENT = Resource("v1", "Event", "events")
CLUSTER_VERSION = Resource("config.openshift.io/v1", "ClusterVersion", "clusterversions")
_OPTIONAL = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING, NETWORK_POLICY, REPLICA_SET)
KINDS = (NAMESPACE, CATALOG_SOURCE, DEPLOYMENT, SERVICE, POD, *_OPTIONAL)
_TELLING_EVENTS = "involvedObject.kind=Pod,reason!=Scheduled,reason!=Pulled,reason!=Created,reason!=Started"
_FIRST_WITH_SLEEP_ACTION = 30


def observe(client: Client, namespaces: Iterable[str]) -> dict[str, Scope]:
    """Everything but ConfigMaps, since the catalogs decide whether their data is needed."""
    scopes = {name: Scope(name) for name in namespaces}
    refresh(client, [(scope, kind) for scope in scopes.values() for kind in KINDS])
    return scopes


def refresh(client: Client, reads: Collection[tuple[Scope, Resource]]) -> None:
    """A read that fails leaves its failure on the scope. Of ConfigMaps it reads the metadata alone."""

    def read(scope: Scope, resource: Resource) -> None:
        if resource == NAMESPACE:
            scope.namespace = client.get(Ref(NAMESPACE, "", scope.name))
            return
        labels = marks.OLM_CATALOG if resource in (POD, REPLICA_SET) else ""
        scope.set_all(
            resource, client.list(resource, scope.name, labels=labels, fresh=True, metadata_only=resource == CONFIG_MAP)
        )

    results = parallel(lambda pair: attempt(lambda: read(*pair)), reads, client.connection.concurrency)
    for (scope, resource), result in zip(reads, results):
        if not isinstance(result, Failure):
            continue
        if resource == CATALOG_SOURCE and result.reason == "ApiMissing":
            scope.has_crd = False
        elif resource in _OPTIONAL and result.reason == "Forbidden" and resource not in scope.objects:
            scope.forbidden[resource] = result
        else:
            scope.failure = scope.failure or result


def read_config_maps(client: Client, wanted: dict[Scope, set[str]]) -> None:
    """The metadata of all, and the data of the `wanted` names: OLM unpacks bundles into large ConfigMaps beside ours."""

    def read(scope: Scope) -> None:
        def keep(item: Obj) -> Obj:
            return item if item["metadata"]["name"] in wanted[scope] else {"metadata": item["metadata"]}

        try:
            scope.set_all(CONFIG_MAP, client.list(CONFIG_MAP, scope.name, metadata_only=not wanted[scope], fresh=True, keep=keep))
        except Failure as failure:
            scope.failure = scope.failure or failure

    parallel(read, wanted, client.connection.concurrency)


def read_events(client: Client, scopes: Iterable[Scope]) -> None:
    """Events only add words to a diagnosis, so it does without them where they cannot be read."""

    def read(scope: Scope) -> None:
        events = attempt(lambda: client.list(EVENT, scope.name, fields=_TELLING_EVENTS))
        if not isinstance(events, Failure):
            scope.events = {}
            for event in sorted(events, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or ""):
                scope.events.setdefault(event["involvedObject"].get("uid", ""), []).append(event)

    parallel(read, set(scopes), client.connection.concurrency)


def look_for_olm(client: Client, *, has_crd: bool) -> Cluster:
    """Being forbidden to look leaves the question open; any other failure ends the run."""
    signs = [(DEPLOYMENT, "app=catalog-operator", "a Deployment labelled app=catalog-operator")]
    if has_crd:
        signs.append((CLUSTER_VERSION, "", "the CatalogSource API and a ClusterVersion"))
    blind = ""
    for resource, labels, words in signs:
        try:
            if client.list(resource, labels=labels, metadata_only=True):
                return Cluster(olm_sign=words)
        except Failure as failure:
            if failure.reason == "Forbidden":
                blind = blind or ("" if _lacks_api(client, resource) else failure.message)
            elif failure.reason != "ApiMissing":
                raise
    return Cluster(blind=blind)


def _lacks_api(client: Client, resource: Resource) -> bool:
    """The server says 403 before 404, even for an API that it does not have."""
    return resource == CLUSTER_VERSION and all(
        entry["name"] != resource.plural for entry in client.api_resources(resource.api_version)
    )


def can_sleep_before_stop(client: Client) -> bool:
    minor = re.match(r"[0-9]+", client.version()["minor"])
    return minor is None or int(minor[0]) >= _FIRST_WITH_SLEEP_ACTION
