"""Plans the objects around a registry's pod, as upstream makes them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .._engine.change import UNCHANGED, Change, decide
from .._kube.resources import Obj, Ref, annotations_of
from . import metadata
from .changes import Builder, Wanted, ensure, ensure_for_catalog, owner_reference
from .model import ADDRESS, CONFIGMAP, OLM, PORT, Catalog
from .snapshot import Registry

_DNS_PORTS = [{"port": port, "protocol": protocol} for port in (53, 5353) for protocol in ("TCP", "UDP")]
_OPEN_EGRESS = [{}, {"ports": _DNS_PORTS}]
_BOTH_WAYS = ["Ingress", "Egress"]
_ASSIGNED_TO_SERVICES = ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")


def plan_support(registry: Registry, config_maps: Sequence[str]) -> list[Change]:
    """`config_maps` are those that the pods must read. Where OLM runs them, only our objects are written."""
    catalog, namespace = registry.catalog, registry.namespace
    planner = _hand_over if registry.mode == OLM else ensure_for_catalog
    return [
        decide(partial(planner, registry, ref, build), namespace.get(ref))
        for ref, build in supporting_objects(catalog, config_maps).items()
        if registry.mode != OLM or metadata.catalog_of(namespace.get(ref)) == catalog.name
    ]


def _hand_over(registry: Registry, ref: Ref, build: Builder, live: Obj | None) -> Change:
    """Leaves the object to OLM. OLM never corrects one that it finds, so this last write must."""
    if metadata.catalog_of(live) != registry.catalog.name:
        return Change(UNCHANGED, ref, live)
    wanted = build(live)
    labels = {**wanted.labels, metadata.OLM_MANAGED: "true"}
    owner = owner_reference(registry.catalog.ref, registry.source)
    return ensure(ref, live, Wanted(wanted.fields, labels, {}, owner, wanted.recreate), registry.on_conflict)


def supporting_objects(catalog: Catalog, config_maps: Sequence[str] = ()) -> dict[Ref, Builder]:
    if catalog.source_type == ADDRESS:
        return {}
    builders: dict[Ref, Builder] = {
        catalog.server_policy: lambda _live: _server_policy(catalog, reaches_api=bool(config_maps)),
        catalog.unpack_policy: lambda _live: _unpack_policy(catalog),
        catalog.account: partial(_service_account, catalog),
        catalog.service: partial(_service, catalog),
    }
    if catalog.source_type == CONFIGMAP:
        rule = {
            "apiGroups": [""],
            "resources": ["configmaps"],
            "resourceNames": [*config_maps],
            "verbs": ["get"],
        }
        builders[catalog.role] = lambda _live: Wanted({"rules": [rule]})
        builders[catalog.role_binding] = partial(_role_binding, catalog)
    return builders


def _server_policy(catalog: Catalog, *, reaches_api: bool) -> Wanted:
    spec = {
        "podSelector": {"matchLabels": {metadata.OLM_CATALOG: catalog.name, metadata.OLM_MANAGED: "true"}},
        "policyTypes": _BOTH_WAYS,
        "ingress": [{"ports": [{"port": PORT, "protocol": "TCP"}]}],
        **({"egress": _OPEN_EGRESS} if reaches_api else {}),
    }
    return Wanted({"spec": spec}, {metadata.OLM_CATALOG: catalog.name})


def _unpack_policy(catalog: Catalog) -> Wanted:
    unpackers = [
        {"key": "operatorframework.io/bundle-unpack-ref", "operator": "Exists"},
        {"key": metadata.OLM_MANAGED, "operator": "In", "values": ["true"]},
    ]
    spec = {"podSelector": {"matchExpressions": unpackers}, "policyTypes": _BOTH_WAYS, "egress": _OPEN_EGRESS}
    return Wanted({"spec": spec}, {metadata.OLM_CATALOG: catalog.name})


def pull_secret_names(holder: Obj | None) -> list[str]:
    return [entry.get("name", "") for entry in (holder or {}).get("imagePullSecrets") or []]


def _service_account(catalog: Catalog, live: Obj | None) -> Wanted:
    managed = {*catalog.pull_secrets, *annotations_of(live).get(metadata.PULL_SECRETS, "").split(",")}
    names = pull_secret_names(live)
    if [name for name in names if name in managed] != catalog.pull_secrets:
        names = catalog.pull_secrets + [name for name in names if name not in managed]
    annotations = {metadata.PULL_SECRETS: ",".join(catalog.pull_secrets)} if catalog.pull_secrets else {}
    fields: Obj = {"imagePullSecrets": [{"name": name} for name in names] or None}
    if catalog.source_type == CONFIGMAP:
        fields["automountServiceAccountToken"] = None  # The server reads its content with that token.
    return Wanted(fields, annotations=annotations)


def _role_binding(catalog: Catalog, live: Obj | None) -> Wanted:
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": catalog.role.name}
    subjects = [{"kind": "ServiceAccount", "name": catalog.account.name, "namespace": catalog.namespace}]
    return Wanted(
        {"roleRef": role, "subjects": subjects}, recreate=live is not None and live["roleRef"] != role
    )


def _service(catalog: Catalog, live: Obj | None) -> Wanted:
    stored = live["spec"] if live else {}
    headless = stored.get("clusterIP") == "None"
    spec = {
        "type": "ClusterIP",
        "selector": {
            metadata.OLM_CATALOG: catalog.name,
            **({} if catalog.source_type == CONFIGMAP else {metadata.OLM_MANAGED: "true"}),
        },
        "ports": [{"name": "grpc", "port": PORT, "targetPort": PORT, "protocol": "TCP"}],
        "sessionAffinity": "None",
        "internalTrafficPolicy": "Cluster",
        **{key: stored[key] for key in _ASSIGNED_TO_SERVICES if key in stored and not headless},
    }
    return Wanted({"spec": spec}, recreate=headless)
