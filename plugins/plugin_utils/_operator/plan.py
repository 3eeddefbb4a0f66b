"""Before the role: turns a resource into the role's variables, and finds what it no longer wants."""

from __future__ import annotations

from contextlib import suppress

from ...module_utils._catalog.model import CATALOG_SOURCE
from ...module_utils._engine.names import first_few
from ...module_utils._engine.run import Run
from ...module_utils._kube.errors import Failure, InvalidInput
from ...module_utils._kube.operator_proxy import primary_annotations, primary_of
from ...module_utils._kube.resources import Obj, Ref
from .claims import Claims, ungated_names
from .kubeconfigs import cluster_entry
from .resources import (
    CATALOG_REGISTRY,
    RESOURCE_SYNC,
    TARGET_CONFIG,
    CustomResource,
    list_dependents,
    list_resources,
    start_watches,
)

_OBJECT_LISTS = {RESOURCE_SYNC: "rules", CATALOG_REGISTRY: "definition", TARGET_CONFIG: "configmaps"}


def plan(run: Run, resource: CustomResource, private_folder: str) -> None:
    """In the result, `apply` says whether to run the role, and `removal` has the next task's arguments."""
    run.result.update(apply=False, removal={})
    if not resource.managed:
        return
    options = {name: value for name, value in resource.spec.items() if name != "managementState"}
    dependents = list_dependents(run.client, resource)
    if not resource.deleting:
        start_watches(run.client, resource, dependents)
        _refuse_empty(resource)
    if resource.kind is RESOURCE_SYNC:
        options, removal = _plan_sync(run, resource, options, private_folder)
        run.result["stranded"] = _stranded(resource, dependents)
    else:
        claims = Claims(resource, list_resources(run.client, resource.kind), dependents)
        if resource.deleting:
            options = {}
        else:
            _claim(run, resource, claims)
        removal = _removal(resource, claims)
    variables = {f"{resource.kind.role}_{name}": value for name, value in options.items()}
    run.result.update(apply=bool(options), removal=removal, ansible_facts=variables)


def _refuse_empty(resource: CustomResource) -> None:
    """An empty list often comes from a broken template, and would delete all that the resource has made."""
    field = _OBJECT_LISTS[resource.kind]
    if not resource.spec.get(field) and resource.spec.get("prune", True):
        raise InvalidInput(
            field, f"is empty, so nothing was done. To delete what it made, delete {resource.ref}."
        )


def _plan_sync(run: Run, resource: CustomResource, options: Obj, private_folder: str) -> tuple[Obj, Obj]:
    entries = enumerate(options.pop("clusters", ()))
    # Another operator may keep copies there, for a resource of the same name and so in the same sync set.
    spared = _sources(resource) - _destinations(resource) if resource.deleting else set()
    clusters = [
        cluster_entry(run.client, index, entry, private_folder)
        for index, entry in entries
        if entry["name"] not in spared
    ]
    scope = {"sync_set": resource.sync_set, **({"clusters": clusters} if clusters else {})}
    if not resource.deleting:
        return {**options, **scope}, {}
    # The rules are left out, because they may be invalid or narrower than they once were. A call with
    # `clusters` skips the operator's own cluster, so that takes a second call.
    return {**scope, "state": "absent"} if clusters else {}, {"sync_set": resource.sync_set}


def _sources(resource: CustomResource) -> set[str]:
    """The names of the clusters that the rules read from. The operator's own has the empty name."""
    sources = (
        one for rule in resource.spec["rules"] for one in rule.get("sources", [rule.get("source", {})])
    )
    return {source.get("cluster", "") for source in sources if "name" in source}


def _destinations(resource: CustomResource) -> set[str]:
    return {name for rule in resource.spec["rules"] for name in rule["destination"].get("clusters", [""])}


def _stranded(resource: CustomResource, dependents: dict[Ref, Obj]) -> str:
    """Names the copies in the operator's own cluster if no rule writes there. The module misses those."""
    spec = resource.spec
    if (
        resource.deleting
        or "clusters" not in spec
        or not spec.get("prune", True)
        or "" in _destinations(resource)
    ):
        return ""
    copies = sorted(ref for ref, obj in dependents.items() if primary_of(obj) == resource.primary)
    advice = "Delete them, or add a rule with state: absent and no destination.clusters."
    return (
        f"No rule keeps these copies in the operator's own cluster: {first_few(copies)}. {advice}"
        if copies
        else ""
    )


def _claim(run: Run, resource: CustomResource, claims: Claims) -> None:
    claims.refuse_contested()
    for ref, obj in claims.unclaimed().items():
        metadata = {"uid": obj["metadata"]["uid"], "annotations": primary_annotations(resource.primary)}
        with suppress(Failure):  # The role still has its work to do, and the next run tries again.
            run.client.patch(ref, {"metadata": metadata}, metadata_only=True)


def _removal(resource: CustomResource, claims: Claims) -> Obj:
    if resource.kind is TARGET_CONFIG:
        ungated = ungated_names(resource)
        entries = [{"name": ref.name, "gated": False} for ref in claims.unwanted() if ref.name in ungated]
        return {"namespace": resource.spec["namespace"], "configmaps": entries} if entries else {}
    catalogs = [
        {"kind": CATALOG_SOURCE.kind, "metadata": {"namespace": ref.namespace, "name": ref.name}}
        for ref in claims.unwanted()
        if ref.resource == CATALOG_SOURCE
    ]
    return {"definition": catalogs} if catalogs else {}
