"""Which resource a catalog or a rendered ConfigMap belongs to. For a copy, its sync set says that.

The modules know which objects they manage, but not for which resource. Without this file, two resources that
declare one object would keep rewriting it, and an object that left a spec would never be removed.
"""

from __future__ import annotations

from collections.abc import Iterable

from ...module_utils._catalog.metadata import catalog_of
from ...module_utils._catalog.model import CATALOG_SOURCE
from ...module_utils._catalog.versions import digest_of
from ...module_utils._kube.errors import Failure
from ...module_utils._kube.operator_proxy import primary_of
from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import CONFIG_MAP, Obj, Ref
from .resources import TARGET_CONFIG, CustomResource


def declared_by(resource: CustomResource) -> set[Ref]:
    spec = resource.spec
    if resource.kind is TARGET_CONFIG:
        return {Ref(CONFIG_MAP, spec["namespace"], entry["name"]) for entry in spec["configmaps"]}
    return {
        Ref(
            CONFIG_MAP if manifest["kind"] == CONFIG_MAP.kind else CATALOG_SOURCE,
            manifest["metadata"].get("namespace") or spec.get("namespace", ""),
            manifest["metadata"]["name"],
        )
        for manifest in spec["definition"]
    }


def ungated_names(resource: CustomResource) -> set[str]:
    """The ConfigMaps that may be deleted. The status remembers those that have left the spec."""
    entries = resource.spec["configmaps"]
    known = {*resource.status.get("ungated", ()), *(entry["name"] for entry in entries)}
    return known - {entry["name"] for entry in entries if entry.get("gated", True)}


def _subject(ref: Ref, obj: Obj) -> Ref:
    """What a resource declares to get this object."""
    is_declared = ref.resource == CONFIG_MAP and not digest_of(obj)
    return ref if is_declared else Ref(CATALOG_SOURCE, ref.namespace, catalog_of(obj))


class Claims:
    def __init__(
        self, resource: CustomResource, peers: Iterable[CustomResource], dependents: dict[Ref, Obj]
    ) -> None:
        self._resource = resource
        self._declared = declared_by(resource)
        self._rivals = [
            (peer, declared_by(peer)) for peer in peers if peer.ref != resource.ref and not peer.deleting
        ]
        self._dependents = dependents
        self._holders: dict[Ref, set[str]] = {}
        for ref, obj in dependents.items():
            self._holders.setdefault(_subject(ref, obj), set()).add(primary_of(obj))

    def refuse_contested(self) -> None:
        """An object stays with the resource that holds it. A new one goes to the older resource."""
        for rival, declared in self._rivals:
            for subject in sorted(declared & self._declared):
                if self._rank(rival, subject) < self._rank(self._resource, subject):
                    raise Failure(
                        Reason.CONFLICT,
                        f"{subject} belongs to {rival.ref}; declare it in only one of the two.",
                    )

    def unclaimed(self) -> dict[Ref, Obj]:
        """The objects that the resource declares, and whose annotations do not yet name it."""
        return {
            ref: obj
            for ref, obj in self._dependents.items()
            if _subject(ref, obj) in self._declared and primary_of(obj) != self._resource.primary
        }

    def unwanted(self) -> list[Ref]:
        """The objects that the resource holds, and that no resource declares any longer."""
        held = {
            subject
            for subject, holders in self._holders.items()
            if subject.name and self._resource.primary in holders
        }
        if self._resource.deleting:
            # A killed run may have left parts, such as a catalog's content, so all that is declared is
            # removed. The module deletes only objects that it manages.
            held |= {
                subject for subject in self._declared if subject.namespace and subject not in self._holders
            }
        else:
            held -= self._declared
        return sorted(held.difference(*(declared for _rival, declared in self._rivals)))

    def _rank(self, claimant: CustomResource, subject: Ref) -> tuple[bool, str, str]:
        holds = claimant.primary in self._holders.get(subject, ())
        return not holds, claimant.observed["metadata"]["creationTimestamp"], claimant.ref.name
