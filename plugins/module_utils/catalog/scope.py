"""What is known of one namespace: everything that planning and diagnosis may look at."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ..engine.change import FAILED, SKIPPED, Change
from ..kube.errors import Failure
from ..kube.resources import POD, Obj, Ref, Resource, labels_of
from . import marks
from .model import REPLICA_SET


@dataclass(eq=False)
class Scope:
    name: str
    namespace: Obj | None = None
    has_crd: bool = True
    in_crowd: bool = False  # The task reads so many of the cluster's namespaces that one list can serve them all.
    failure: Failure | None = None  # A read failed, so nothing here may be acted on.
    forbidden: dict[Resource, Failure] = field(default_factory=dict)  # Kinds that a catalog run by OLM can do without.
    objects: dict[Resource, dict[str, Obj]] = field(default_factory=dict)
    events: dict[str, list[Obj]] = field(default_factory=dict)  # By the uid of their pod, oldest first.
    _by_catalog: dict[Resource, dict[str, list[Obj]]] = field(default_factory=dict)

    def get(self, ref: Ref) -> Obj | None:
        return self.objects.get(ref.resource, {}).get(ref.name)

    def all(self, resource: Resource) -> list[Obj]:
        return list(self.objects.get(resource, {}).values())

    def pods(self, catalog: str) -> list[Obj]:
        """The pods behind the catalog's Service, whoever runs them."""
        return self._by_catalog.get(POD, {}).get(catalog, [])

    def replica_sets(self, catalog: str) -> list[Obj]:
        return self._by_catalog.get(REPLICA_SET, {}).get(catalog, [])

    def set_all(self, resource: Resource, items: list[Obj]) -> None:
        self.objects[resource] = {item["metadata"]["name"]: item for item in items}
        if resource in (POD, REPLICA_SET):
            self._by_catalog[resource] = {}
            for item in items:
                self._by_catalog[resource].setdefault(labels_of(item).get(marks.OLM_CATALOG, ""), []).append(item)

    def record(self, changes: Iterable[Change]) -> None:
        """Takes in outcomes, or planned changes as if they were made."""
        for change in changes:
            if change.action in (FAILED, SKIPPED):
                continue
            named = self.objects.setdefault(change.ref.resource, {})
            if change.current is None:
                named.pop(change.ref.name, None)
            else:
                named[change.ref.name] = change.current

    def copy(self) -> Scope:
        return replace(self, objects={resource: dict(named) for resource, named in self.objects.items()})
