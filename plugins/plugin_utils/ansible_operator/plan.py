"""Before the role: turns a resource into the role's variables, and finds what it no longer wants."""

from __future__ import annotations

from contextlib import suppress

from ...module_utils.catalog.model import CATALOG_SOURCE
from ...module_utils.engine.entry import Run
from ...module_utils.kube.errors import Failure
from ...module_utils.kube.primary import primary_marks
from ...module_utils.kube.resources import Obj
from .claims import Claims, ungated_names
from .dependents import list_dependents, start_watches
from .kubeconfigs import cluster_entry
from .resources import RESOURCE_SYNC, TARGET_CONFIG, CustomResource, list_resources


def plan(run: Run, resource: CustomResource, private_folder: str) -> None:
    """The result's `apply` says whether to run the role, and `removal` holds the arguments of a module call after it."""
    run.result.update(apply=False, removal={})
    if not resource.managed:
        return
    options = {name: value for name, value in resource.spec.items() if name != "managementState"}
    dependents = list_dependents(run.client, resource)
    if not resource.deleting:
        start_watches(run.client, resource, dependents)
    if resource.kind is RESOURCE_SYNC:
        options, removal = _plan_sync(run, resource, options, private_folder)
    else:
        claims = Claims(resource, list_resources(run.client, resource.kind), dependents)
        if resource.deleting:
            options = {}
        else:
            _take(run, resource, claims)
        removal = _removal(resource, claims)
    variables = {f"{resource.kind.role}_{name}": value for name, value in options.items()}
    run.result.update(apply=bool(options), removal=removal, ansible_facts=variables)


def _plan_sync(run: Run, resource: CustomResource, options: Obj, private_folder: str) -> tuple[Obj, Obj]:
    entries = enumerate(options.pop("clusters", ()))
    clusters = [cluster_entry(run.client, index, entry, private_folder) for index, entry in entries]
    scope = {"sync_set": resource.sync_set, **({"clusters": clusters} if clusters else {})}
    if not resource.deleting:
        return {**options, **scope}, {}
    # Without the rules, which may be invalid or narrower than they once were. A call with clusters leaves out our own.
    return {**scope, "state": "absent"} if clusters else {}, {"sync_set": resource.sync_set}


def _take(run: Run, resource: CustomResource, claims: Claims) -> None:
    claims.refuse_contested()
    for ref, obj in claims.unmarked().items():
        metadata = {"uid": obj["metadata"]["uid"], "annotations": primary_marks(resource.primary)}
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
