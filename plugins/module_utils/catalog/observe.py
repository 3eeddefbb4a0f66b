"""All reads. Their number grows with pages and, unless one list can serve them all, with namespaces; never with catalogs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence, Set

from ..engine.parallel import attempt, parallel
from ..kube.client import Client
from ..kube.errors import Failure
from ..kube.resources import CONFIG_MAP, DEPLOYMENT, NAMESPACE, POD, Obj, Ref, Resource
from . import marks
from .model import CATALOG_SOURCE, NETWORK_POLICY, REPLICA_SET, ROLE, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT
from .modes import OlmPresence
from .scope import Scope

EVENT = Resource("v1", "Event", "events")
CLUSTER_VERSION = Resource("config.openshift.io/v1", "ClusterVersion", "clusterversions")
_OPTIONAL = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING, NETWORK_POLICY, REPLICA_SET)
KINDS = (NAMESPACE, CATALOG_SOURCE, DEPLOYMENT, SERVICE, POD, *_OPTIONAL)
# A list of the whole cluster pays only for more namespaces than these, and only if they are this share of all.
FEW_NAMESPACES = 16
_LARGE_SHARE = 1 / 4
_TELLING_EVENTS = "involvedObject.kind=Pod,reason!=Scheduled,reason!=Pulled,reason!=Created,reason!=Started"
_FIRST_WITH_SLEEP_ACTION = 30


def observe(client: Client, namespaces: Iterable[str], content: Set[Ref] | None) -> dict[str, Scope]:
    """`content` is the ConfigMaps whose data is needed. While that is not known, it reads no ConfigMap."""
    scopes = {name: Scope(name) for name in namespaces}
    listed = len(scopes) > FEW_NAMESPACES and _list_namespaces(client, scopes)
    kinds = [kind for kind in KINDS if not (listed and kind == NAMESPACE)] + ([] if content is None else [CONFIG_MAP])
    refresh(client, [(scope, kind) for scope in scopes.values() for kind in kinds], content or frozenset())
    return scopes


def _list_namespaces(client: Client, scopes: Mapping[str, Scope]) -> bool:
    found = attempt(lambda: client.list(NAMESPACE, metadata_only=True, fresh=True))
    if isinstance(found, Failure):
        return False
    by_name = {namespace["metadata"]["name"]: namespace for namespace in found}
    for scope in scopes.values():
        scope.namespace, scope.in_crowd = by_name.get(scope.name), len(scopes) >= len(found) * _LARGE_SHARE
    return True


def refresh(client: Client, reads: Collection[tuple[Scope, Resource]], content: Set[Ref] = frozenset()) -> None:
    """A read that fails leaves its failure on the scope. Of a ConfigMap that is not in `content` it reads the metadata alone."""
    crowds: dict[Resource, list[Scope]] = {}
    for scope, resource in reads:
        if scope.in_crowd and resource != NAMESPACE:
            crowds.setdefault(resource, []).append(scope)
    wide = [resource for resource, scopes in crowds.items() if len(scopes) > FEW_NAMESPACES]
    workers, with_content = client.connection.concurrency, {ref.namespace for ref in content}

    def read(resource: Resource, scopes: Sequence[Scope]) -> Failure | None:
        needs_data = any(scope.name in with_content for scope in scopes)
        return attempt(lambda: _read(client, resource, scopes, content if needs_data else frozenset()))

    answers = parallel(lambda resource: read(resource, crowds[resource]), wide, workers)
    outcomes = {(scope, resource): answer for resource, answer in zip(wide, answers) for scope in crowds[resource]}
    # A user who may not list the whole cluster may still have the right in each namespace.
    narrow = [pair for pair in reads if pair not in outcomes or ((failure := outcomes[pair]) and failure.reason == "Forbidden")]
    answers = parallel(lambda pair: read(pair[1], [pair[0]]), narrow, workers)
    outcomes.update(zip(narrow, answers))
    for (scope, resource), failure in outcomes.items():
        if failure:
            _note_failure(scope, resource, failure)


def _read(client: Client, resource: Resource, scopes: Sequence[Scope], content: Set[Ref]) -> None:
    """With one list: of the one namespace, or of the whole cluster."""
    if resource == NAMESPACE:
        scopes[0].namespace = client.get(Ref(NAMESPACE, "", scopes[0].name))
        return
    found: dict[str, list[Obj]] = {scope.name: [] for scope in scopes}

    def keep(item: Obj) -> Obj | None:
        if item["metadata"]["namespace"] not in found:
            return None
        # OLM unpacks bundles into large ConfigMaps beside ours.
        return item if resource != CONFIG_MAP or Ref.of(resource, item) in content else {"metadata": item["metadata"]}

    items = client.list(
        resource,
        scopes[0].name if len(scopes) == 1 else "",
        labels=marks.OLM_CATALOG if resource in (POD, REPLICA_SET) else "",
        metadata_only=resource == CONFIG_MAP and not content,
        fresh=True,
        keep=keep,
    )
    for item in items:
        found[item["metadata"]["namespace"]].append(item)
    for scope in scopes:
        scope.set_all(resource, found[scope.name])


def _note_failure(scope: Scope, resource: Resource, failure: Failure) -> None:
    if resource == CATALOG_SOURCE and failure.reason == "ApiMissing":
        scope.has_crd = False
    elif resource in _OPTIONAL and failure.reason == "Forbidden" and resource not in scope.objects:
        scope.forbidden[resource] = failure
    else:
        scope.failure = scope.failure or failure


def read_events(client: Client, scopes: Iterable[Scope]) -> None:
    """Events only add words to a diagnosis, so it does without them where they cannot be read."""

    def read(scope: Scope) -> None:
        events = attempt(lambda: client.list(EVENT, scope.name, fields=_TELLING_EVENTS))
        if not isinstance(events, Failure):
            scope.events = {}
            for event in sorted(events, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or ""):
                scope.events.setdefault(event["involvedObject"].get("uid", ""), []).append(event)

    parallel(read, set(scopes), client.connection.concurrency)


def look_for_olm(client: Client, *, has_crd: bool) -> OlmPresence:
    """Being forbidden to look leaves the question open; any other failure ends the run."""
    signs = [(DEPLOYMENT, "app=catalog-operator", "a Deployment labelled app=catalog-operator")]
    if has_crd:
        signs.append((CLUSTER_VERSION, "", "the CatalogSource API and a ClusterVersion"))
    answers = parallel(lambda sign: attempt(lambda: client.list(sign[0], labels=sign[1], metadata_only=True)), signs, len(signs))
    blind = ""
    for (resource, _labels, words), found in zip(signs, answers):
        if not isinstance(found, Failure):
            if found:
                return OlmPresence(sign=words)
        elif found.reason == "Forbidden":
            blind = blind or (found.message if resource == DEPLOYMENT or client.serves(resource) else "")
        elif found.reason != "ApiMissing":
            raise found
    return OlmPresence(blind=blind)


def can_sleep_before_stop(version: Obj) -> bool:
    minor = re.match(r"[0-9]+", version["minor"])
    return minor is None or int(minor[0]) >= _FIRST_WITH_SLEEP_ACTION
