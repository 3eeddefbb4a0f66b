"""Reads the snapshot: everything at first, and after that only what the last steps asked for.

The number of requests grows with pages and, unless one list can serve them all, with namespaces. It grows
with catalogs only where one of them is inspected.
"""

from __future__ import annotations

import re
import socket
import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

from .._engine.parallel import attempt, parallel, together
from .._engine.pods import log_query
from .._engine.read import FEW_IN_CLUSTER, Reader
from .._kube.errors import Failure, InvalidInput
from .._kube.reasons import Reason
from .._kube.resources import (
    CONFIG_MAP,
    DEPLOYMENT,
    EVENT,
    NAMESPACE,
    POD,
    SECRET,
    Obj,
    Ref,
    Resource,
    labels_of,
)
from . import metadata
from .health import assess_address, service_at
from .manifests import split_address
from .model import (
    ADDRESS,
    CATALOG_SOURCE,
    CLUSTER_CATALOG,
    CLUSTER_SCOPE,
    ENDPOINT_SLICE,
    FILES,
    OLM,
    REPLICA_SET,
    SERVICE,
    STANDALONE,
    Catalog,
)
from .packages import SUBSCRIPTION
from .resolve import Cluster, Resolver, existing_catalogs, known_mode, select_stored
from .resolve_update import AskPod, Subscriptions, UpdateReads, check_image
from .snapshot import KINDS, OPTIONAL_KINDS, Inspection, Namespace, Read, Registry, Snapshot
from .spec import NAMESPACE_REQUIRED, Spec

CLUSTER_VERSION = Resource("config.openshift.io/v1", "ClusterVersion", "clusterversions")
CONNECT_SECONDS = 3
MAX_LOG_READS = 3  # In one round.
# A list of the whole cluster pays only if the task reads at least this share of all namespaces.
_LARGE_SHARE = 1 / 4
_FIRST_MINOR_WITH_SLEEP_ACTION = 30
_LIST_OPTIONS = {
    POD: {"labels": metadata.OLM_CATALOG},
    REPLICA_SET: {"labels": metadata.OLM_CATALOG},
    EVENT: {
        "fields": "involvedObject.kind=Pod,reason!=Scheduled,reason!=Pulled,reason!=Created,reason!=Started"
    },
}


def observe_sources(reader: Reader, spec: Spec) -> Snapshot:
    catalogs = list(spec.manifests.catalogs.values())
    names = sorted({catalog.namespace for catalog in catalogs}) if spec.has_manifests else [spec.namespace]
    namespaces, cluster_wide = _list_namespaces(reader, names)
    kinds = [kind for kind in KINDS if kind != NAMESPACE or not namespaces]
    # Without manifests, the stored catalogs must first show which ConfigMaps are content.
    kinds += [CONFIG_MAP] if spec.has_manifests else []
    namespaces = namespaces or {name: Namespace(name) for name in names}
    namespaces = _read(
        reader, spec, namespaces, set(product(names, kinds)), catalogs, cluster_wide=cluster_wide
    )
    existing = {name: existing_catalogs(namespaces[name], spec.manifests.catalogs) for name in names}
    if not spec.has_manifests:
        if failure := namespaces[spec.namespace].failure:
            raise failure
        catalogs = select_stored(spec, namespaces[spec.namespace], existing[spec.namespace])
        namespaces = _read(reader, spec, namespaces, {(spec.namespace, CONFIG_MAP)}, catalogs)

    catalogs.sort(key=lambda catalog: catalog.ref)
    resolver = Resolver(spec, _read_cluster(reader, spec, catalogs, namespaces), _update_reads(reader, spec))
    registries = [
        resolver.resolve(one, namespaces[one.namespace], existing[one.namespace].get(one.name))
        for one in catalogs
    ]
    snapshot = Snapshot(namespaces, registries, existing, cluster_wide, warnings=resolver.warnings)
    # Without ReplicaSets, a check cannot tell which of our pods runs the wanted version.
    unjudgeable = {
        one.namespace.name: replace(one.namespace, failure=one.namespace.forbidden[REPLICA_SET])
        for one in registries
        if spec.checking and one.runs_here and REPLICA_SET in one.namespace.forbidden
    }
    return snapshot.with_namespaces(unjudgeable)


def observe_cluster_catalogs(reader: Reader, spec: Spec, started_at: float) -> Snapshot:
    """They are worked on after the CatalogSources, but wait_timeout counts from `started_at`."""
    listed = attempt(reader.list, CLUSTER_CATALOG)
    scope = _with_answer(Namespace(CLUSTER_SCOPE), CLUSTER_CATALOG, listed)
    failure = listed if isinstance(listed, Failure) else None
    catalogs = _select_cluster_catalogs(spec, scope.objects.get(CLUSTER_CATALOG, {}))
    # Where the task has not asked for them, a cluster may lack the API, and a user the right.
    optional = (Reason.API_MISSING, Reason.FORBIDDEN) if spec.namespace else (Reason.API_MISSING,)
    if failure and failure.reason not in optional and not catalogs:
        raise failure
    if not (catalogs or spec.namespace or (spec.removing and not failure)):
        raise InvalidInput("namespace", f"{NAMESPACE_REQUIRED} No ClusterCatalog matches either.")
    registries = [Registry(catalog, scope, mode=OLM, problem=failure) for catalog in catalogs]
    return Snapshot({CLUSTER_SCOPE: scope}, registries, {}, waiting_since=started_at)


def _select_cluster_catalogs(spec: Spec, live: Mapping[str, Obj]) -> list[Catalog]:
    """Without manifests, a task that names a namespace and nothing else gets only those that we manage."""
    if spec.has_manifests:
        return sorted(spec.manifests.cluster_catalogs.values(), key=lambda catalog: catalog.name)
    return [
        Catalog(CLUSTER_SCOPE, name, obj["spec"])
        for name, obj in sorted(live.items())
        if spec.name in ("", name) and (not spec.selector or spec.selector.matches(labels_of(obj)))
        if spec.name or not spec.namespace or metadata.is_managed(obj)
    ]


def observe_again(reader: Reader, spec: Spec, previous: Snapshot, ask_pod: AskPod) -> Snapshot:
    if previous.resume_at is not None and time.time() < previous.resume_at:
        return previous
    # These reads must show our own writes, which a watch may not have delivered yet.
    reader = reader.live
    changed = _read(reader, spec, previous.namespaces, previous.to_read, cluster_wide=previous.cluster_wide)
    snapshot = previous.with_namespaces(changed)
    registries = _inspect(reader, spec, snapshot, ask_pod) if snapshot.to_inspect else snapshot.registries
    return replace(
        snapshot, registries=registries, resume_at=None, to_read=frozenset(), to_inspect=frozenset()
    )


def _list_namespaces(reader: Reader, names: Sequence[str]) -> tuple[dict[str, Namespace], bool]:
    """The namespaces, if they are many and may be listed, and whether lists of the whole cluster will pay."""
    listed = attempt(reader.list, NAMESPACE, metadata_only=True) if len(names) > FEW_IN_CLUSTER else None
    if listed is None or isinstance(listed, Failure):
        return {}, False
    by_name = {obj["metadata"]["name"]: obj for obj in listed}
    cluster_wide = len(names) >= len(listed) * _LARGE_SHARE
    return {name: Namespace(name, by_name.get(name)) for name in names}, cluster_wide


def _read(
    reader: Reader,
    spec: Spec,
    namespaces: Mapping[str, Namespace],
    reads: Set[Read],
    catalogs: Sequence[Catalog] = (),
    *,
    cluster_wide: bool = False,
) -> dict[str, Namespace]:
    """The namespaces in `reads`, brought up to date. Only the ConfigMaps of `catalogs` keep their data."""
    content = {catalog.content for catalog in catalogs if catalog.config_map and not spec.removing}
    with_content = {ref.namespace for ref in content}
    with_files = {catalog.namespace for catalog in catalogs if catalog.source_type == FILES}

    def shrink(config_map: Obj) -> Obj:
        # OLM unpacks bundles into large ConfigMaps beside ours.
        return (
            config_map if Ref.of(CONFIG_MAP, config_map) in content else {"metadata": config_map["metadata"]}
        )

    def read(group: tuple[Resource, list[str]]) -> Mapping[str, Any]:
        kind, names = group
        if kind == NAMESPACE:
            return {name: attempt(reader.get, Ref(NAMESPACE, "", name)) for name in names}
        options: Obj = _LIST_OPTIONS.get(kind, {})
        if kind != CONFIG_MAP:
            return reader.list_in(kind, names, **options)
        if with_content.isdisjoint(names):
            return reader.list_in(kind, names, keep=shrink, metadata_only=True)
        if with_files.isdisjoint(names):
            return reader.list_in(kind, names, keep=shrink)
        # Two lists, so that the stored files are not downloaded along with the users' ConfigMaps.
        users, parts = together(
            lambda: reader.list_in(kind, names, keep=shrink, labels=f"!{metadata.VERSION}"),
            lambda: reader.list_in(kind, names, metadata_only=True, labels=metadata.VERSION),
        )
        return {name: _joined(users[name], parts[name]) for name in names}

    groups = _group_reads(reads, cluster_wide)
    changed: dict[str, Namespace] = {}
    for (kind, _names), answers in zip(groups, parallel(read, groups, spec.concurrency)):
        for name, answer in answers.items():
            changed[name] = _with_answer(changed.get(name, namespaces[name]), kind, answer)
    return changed


def _joined(one: Sequence[Obj] | Failure, other: Sequence[Obj] | Failure) -> Sequence[Obj] | Failure:
    if isinstance(one, Failure):
        return one
    return other if isinstance(other, Failure) else [*one, *other]


def _update_reads(reader: Reader, spec: Spec) -> UpdateReads:
    def config_maps(refs: Sequence[Ref]) -> list[Obj]:
        return [found or {} for found in parallel(reader.get, refs, spec.concurrency)]

    @cache
    def subscriptions(namespace: str) -> Sequence[Obj] | None:
        """None without the right to list them."""
        found = attempt(reader.list, SUBSCRIPTION, namespace)
        if not isinstance(found, Failure):
            return found
        if found.reason not in (Reason.FORBIDDEN, Reason.API_MISSING):
            raise found
        return None if found.reason == Reason.FORBIDDEN and reader.serves(SUBSCRIPTION) else []

    def subscribers(namespace: str) -> Subscriptions:
        # A catalog in OLM's global namespace has Subscriptions anywhere.
        if (found := subscriptions("")) is not None:
            return Subscriptions(found)
        found = subscriptions(namespace)
        return Subscriptions(found or (), "in any namespace" if found is None else f"outside {namespace}")

    return UpdateReads(config_maps, subscribers)


def _group_reads(reads: Set[Read], cluster_wide: bool) -> list[tuple[Resource, list[str]]]:
    """A group is one kind in one namespace, or in so many that `Reader.list_in` lists the cluster."""
    by_kind: dict[Resource, list[str]] = {kind: [] for kind in KINDS}
    for name, kind in sorted(reads):
        by_kind.setdefault(kind, []).append(name)
    groups = []
    for kind, names in by_kind.items():
        wide = cluster_wide and len(names) > FEW_IN_CLUSTER and kind not in (NAMESPACE, EVENT)
        groups += [(kind, names)] if wide else [(kind, [name]) for name in names]
    return groups


def _with_answer(namespace: Namespace, kind: Resource, answer: Any) -> Namespace:
    if not isinstance(answer, Failure):
        if kind == NAMESPACE:
            return replace(namespace, obj=answer)
        named = {obj["metadata"]["name"]: obj for obj in answer}
        return replace(namespace, objects={**namespace.objects, kind: named})
    if kind == EVENT:
        return namespace  # Events only add words to a diagnosis, so the right to read them is optional.
    if kind in (CATALOG_SOURCE, CLUSTER_CATALOG) and answer.reason == Reason.API_MISSING:
        # The objects of an earlier round have gone with their CRD.
        return replace(namespace, has_crd=False, objects={**namespace.objects, kind: {}})
    if kind in OPTIONAL_KINDS and answer.reason == Reason.FORBIDDEN and kind not in namespace.objects:
        return replace(namespace, forbidden={**namespace.forbidden, kind: answer})
    return replace(namespace, failure=namespace.failure or answer)


def _read_cluster(
    reader: Reader, spec: Spec, catalogs: Sequence[Catalog], namespaces: Mapping[str, Namespace]
) -> Cluster:
    """Looks for OLM and asks for the version, but only if the mode of some catalog depends on them."""
    version = cache(reader.version)
    if spec.checking or spec.removing:
        return Cluster(version)
    readable = [(one, namespaces[one.namespace]) for one in catalogs if not namespaces[one.namespace].failure]
    modes = {known_mode(spec, catalog, namespace) for catalog, namespace in readable}
    can_sleep, olm = together(
        lambda: modes <= {OLM} or can_sleep_before_stop(version()),
        lambda: (
            _look_for_olm(reader, has_crd=readable[0][1].has_crd) if modes & {"", STANDALONE} else ("", "")
        ),
    )
    return Cluster(version, can_sleep, *olm)


def _look_for_olm(reader: Reader, *, has_crd: bool) -> tuple[str, str]:
    """What shows that OLM runs, and why we cannot tell. Any failure but a missing right ends the run."""
    signs = [(DEPLOYMENT, "app=catalog-operator", "a Deployment labelled app=catalog-operator")]
    if has_crd:
        signs.append((CLUSTER_VERSION, "", "the CatalogSource API and a ClusterVersion"))
    lists = [partial(reader.list, kind, labels=labels, metadata_only=True) for kind, labels, _words in signs]
    unknown = ""
    for (kind, _labels, words), found in zip(signs, parallel(attempt, lists, len(lists))):
        if not isinstance(found, Failure):
            if found:
                return words, ""
        elif found.reason == Reason.FORBIDDEN:
            unknown = unknown or (found.message if kind == DEPLOYMENT or reader.serves(kind) else "")
        elif found.reason != Reason.API_MISSING:
            raise found
    return "", unknown


def can_sleep_before_stop(version: Obj) -> bool:
    minor = re.match(r"[0-9]+", version["minor"])
    return minor is None or int(minor[0]) >= _FIRST_MINOR_WITH_SLEEP_ACTION


def _inspect(reader: Reader, spec: Spec, snapshot: Snapshot, ask_pod: AskPod) -> list[Registry]:
    """All registries, with an `Inspection` on those that asked for one."""
    asking = [one for one in snapshot.registries if one.catalog.ref in snapshot.to_inspect]
    services = {one: service_at(one.catalog.address) for one in asking if one.catalog.source_type == ADDRESS}
    targets = {service.namespace: Namespace(service.namespace) for service in services.values() if service}
    targets = _read(reader, spec, targets, set(product(targets, (SERVICE, ENDPOINT_SLICE))))
    reads = _update_reads(reader, spec)
    silent = [one for one in asking if (found := one.health.diagnosis) and found.unread_log]

    def inspect(registry: Registry) -> Inspection:
        if registry in services:
            target = targets[service.namespace] if (service := services[registry]) else None
            must_connect = spec.wait and assess_address(registry, target) is None
            return Inspection(
                target=target, connect_error=_connect(registry.catalog.address) if must_connect else None
            )
        if registry.health.diagnosis or not registry.health.endpoint:
            return _inspect_pod(reader, registry, read_log=registry in silent[:MAX_LOG_READS])
        packages = attempt(ask_pod, registry.health.endpoint)
        if isinstance(packages, Failure) or not (packages and registry.poll):
            return Inspection(packages=packages)
        stranding = attempt(check_image, registry, packages, spec.on_stranded, ask_pod, reads)
        return Inspection(packages=packages, stranding=stranding)

    inspections = dict(zip(asking, parallel(inspect, asking, spec.concurrency)))
    return [
        replace(one, inspection=inspections[one]) if one in inspections else one
        for one in snapshot.registries
    ]


def _inspect_pod(reader: Reader, registry: Registry, *, read_log: bool) -> Inspection:
    pod, diagnosis = registry.health.pod, registry.health.diagnosis
    if pod and diagnosis and read_log:
        log = attempt(reader.text, Ref.of(POD, pod), "log", log_query(pod, diagnosis.unread_log))
        return Inspection(log="" if isinstance(log, Failure) else log)
    types: dict[Ref, str | Failure | None] = {}
    if diagnosis and diagnosis.reason == Reason.IMAGE_PULL_FAILED:
        for name in registry.catalog.pull_secrets:
            ref = Ref(SECRET, registry.catalog.namespace, name)
            secret = attempt(reader.get, ref)
            types[ref] = secret.get("type", "") if isinstance(secret, dict) else secret
    return Inspection(secret_types=types)


def _connect(address: str) -> str:
    """Why a TCP connection to the address fails; empty if it does not."""
    try:
        socket.create_connection(split_address(address), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        return str(getattr(error, "strerror", None) or error) or type(error).__name__
    return ""
