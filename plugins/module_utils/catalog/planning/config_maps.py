"""Which catalogs of a namespace use which ConfigMaps, and what becomes of a ConfigMap when one stops using it."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any, Callable

from ...engine.change import UNCHANGED, UPDATED, Change, decide
from ...kube.resources import CONFIG_MAP, NAMESPACE, Obj, Ref, annotations_of, is_terminating
from .. import marks
from ..job import Job
from ..model import CATALOG_SOURCE, Catalog
from ..scope import Scope
from .converge import annotate, owner_reference, removal


class ContentUse:
    def __init__(self, scope: Scope, catalogs: Iterable[Catalog], listed: Container[Ref] = ()) -> None:
        """`catalogs` are all that will exist in the namespace. `listed` ConfigMaps are still in the manifests, and stay."""
        self._scope = scope
        self._listed = listed
        self._users: dict[str, set[str]] = {}
        self._created_for: dict[str, list[Obj]] = {}
        self._owned_by: dict[str, list[Obj]] = {}
        for catalog in catalogs:
            self._users.setdefault(catalog.config_map, set()).add(catalog.name)
        for config_map in scope.all(CONFIG_MAP):
            self._created_for.setdefault(_creator(config_map), []).append(config_map)
            for owner in marks.owners(config_map):
                self._owned_by.setdefault(owner["uid"], []).append(config_map)

    def release(self, job: Job, **order: Any) -> list[Change]:
        """Deletes the ConfigMaps that we created for the catalog and nobody needs. Another user inherits a shared one."""
        name, changes = job.catalog.name, []
        for config_map in self._created_for.get(name, []):
            ref, users = Ref.of(CONFIG_MAP, config_map), self._users.get(config_map["metadata"]["name"])
            if not users and ref not in self._listed:
                changes.append(removal(ref, config_map, lambda live: _creator(live) == name, **order))
            elif users and name not in users:
                changes.append(annotate(ref, config_map, {marks.CREATED_FOR: min(users)}))
        return changes

    def protect(self, job: Job) -> list[Change]:
        """Gives a second owner to each ConfigMap that would be collected with the CatalogSource.

        Removing OLM's owner reference would not do: OLM puts it back for as long as it sees the CatalogSource.
        """
        namespace = owner_reference(Ref(NAMESPACE, "", self._scope.name), self._scope.namespace)

        def planner(ref: Ref, live: Obj | None) -> Change:
            if not marks.is_owned_by(live, job.source) or marks.is_owned_by(live, self._scope.namespace):
                return Change(UNCHANGED, ref, live)
            metadata = {"ownerReferences": [*marks.owners(live), namespace], "annotations": {marks.KEPT_FROM: job.catalog.name}}
            return Change(
                UPDATED, ref, live, patch={"metadata": metadata}, message="Kept, although OLM had tied it to the catalog."
            )

        return [_decide(planner, config_map) for config_map in self._owned_by.get(marks.uid_of(job.source), [])]


def unprotect(scope: Scope) -> list[Change]:
    """Takes the Namespace and the CatalogSources that have gone off each protected ConfigMap, once none is about to go."""
    sources = {marks.uid_of(source): source for source in scope.all(CATALOG_SOURCE)}

    def planner(ref: Ref, live: Obj | None) -> Change:
        catalog = annotations_of(live).get(marks.KEPT_FROM)
        going = any(is_terminating(sources[owner["uid"]]) for owner in marks.owners(live) if owner["uid"] in sources)
        if not catalog or going or scope.get(Ref(CATALOG_SOURCE, scope.name, catalog)):
            return Change(UNCHANGED, ref, live, bookkeeping=True)
        kinds = (NAMESPACE.kind, CATALOG_SOURCE.kind)
        kept = [owner for owner in marks.owners(live) if owner["kind"] not in kinds or owner["uid"] in sources]
        patch = {"metadata": {"ownerReferences": kept or None, "annotations": {marks.KEPT_FROM: None}}}
        return Change(UPDATED, ref, live, patch=patch, bookkeeping=True)

    return [_decide(planner, config_map) for config_map in scope.all(CONFIG_MAP) if marks.KEPT_FROM in annotations_of(config_map)]


def _decide(planner: Callable[[Ref, Obj | None], Change], config_map: Obj) -> Change:
    ref = Ref.of(CONFIG_MAP, config_map)
    return decide(lambda live: planner(ref, live), config_map)


def _creator(config_map: Obj) -> str:
    return annotations_of(config_map).get(marks.CREATED_FOR, "") if marks.is_marked(config_map) else ""
