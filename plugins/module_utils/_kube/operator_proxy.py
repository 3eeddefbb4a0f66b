"""Under the Ansible Operator, ties objects to their custom resource by annotations, not by an owner.

The operator watches either form. With an owner reference, the garbage collector would delete a gated
ConfigMap, or an object that someone else has taken over, without our checks. The operator's proxy adds that
reference to every POST that has an Authorization header, so `Transport` leaves the header out.
"""

from __future__ import annotations

from .resources import Obj, annotations_of

# Its value is Kind.group/name, of a cluster-scoped resource.
PRIMARY_VARIABLE = "RECONCILE_KUBE_PRIMARY_RESOURCE"
# The same resource's uid and creationTimestamp. Resources in two clusters may have one name.
PRIMARY_UID_VARIABLE, PRIMARY_CREATED_VARIABLE = (
    "RECONCILE_KUBE_PRIMARY_UID",
    "RECONCILE_KUBE_PRIMARY_CREATED",
)
_NAME, _TYPE = "operator-sdk/primary-resource", "operator-sdk/primary-resource-type"


def primary_annotations(primary: str) -> dict[str, str]:
    type_, _slash, name = primary.partition("/")
    return {_TYPE: type_, _NAME: f"/{name}"}


def primary_of(obj: Obj) -> str:
    annotations = annotations_of(obj)
    return annotations.get(_TYPE, "") + annotations.get(_NAME, "")


def with_primary(obj: Obj, primary: str) -> Obj:
    return {
        **obj,
        "metadata": {
            **obj["metadata"],
            "annotations": {**annotations_of(obj), **primary_annotations(primary)},
        },
    }
