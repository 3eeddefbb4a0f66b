"""Which objects we manage, and what `on_conflict` does with one that we do not."""

from __future__ import annotations

from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, annotations_of, labels_of
from .change import FAILED, SKIPPED, Change

PREFIX = "reconcile.kube/"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGER = "reconcile.kube"
MODULE_LABEL = PREFIX + "module"

ON_CONFLICT_OPTION = {"type": "str", "choices": ["fail", "skip", "adopt"], "default": "fail"}

# The labels and annotations that other tools put on the objects that they write.
_OTHER_TOOLS = {
    "Helm": ("meta.helm.sh/release-name",),
    "Argo CD": ("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"),
    "Flux": ("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"),
    "reflector": (
        "reflector.v1.k8s.emberstack.com/reflects",
        "reflector.v1.k8s.emberstack.com/reflected-version",
    ),
    "replicator": (
        "replicator.v1.mittwald.de/replicate-from",
        "replicator.v1.mittwald.de/replicated-at",
        "replicator.v1.mittwald.de/replicated-from-version",
    ),
    "cert-manager": ("cert-manager.io/certificate-name",),
    "Kyverno": ("generate.kyverno.io/policy-name",),
}


def owner_labels(module: str) -> dict[str, str]:
    return {MANAGED_BY_LABEL: MANAGER, MODULE_LABEL: module}


def owner_selector(module: str) -> str:
    return f"{MODULE_LABEL}={module}"


def owning_module(obj: Obj) -> str:
    """The name of our module that manages the object; empty if we do not manage it."""
    labels = labels_of(obj)
    return labels.get(MODULE_LABEL, "") if labels.get(MANAGED_BY_LABEL) == MANAGER else ""


def controller_of(obj: Obj | None) -> str:
    """The kind and name of the object's controlling owner; empty if it has none."""
    owners = (obj["metadata"].get("ownerReferences") or []) if obj else []
    return next((f"{owner['kind']} {owner['name']}" for owner in owners if owner.get("controller")), "")


def owner_of(obj: Obj | None) -> str:
    """The other tools and controllers that manage the object, in words; empty if it names none."""
    keys = {*labels_of(obj), *annotations_of(obj)}
    owners = [tool for tool, its_keys in _OTHER_TOOLS.items() if not keys.isdisjoint(its_keys)]
    manager = labels_of(obj).get(MANAGED_BY_LABEL, MANAGER)
    if manager not in (MANAGER, "") and manager.lower() not in map(str.lower, owners):
        owners.append(manager)
    if controller := controller_of(obj):
        owners.append(f"the controller of {controller}")
    return " and ".join(owners)


def refuse_foreign(
    ref: Ref, observed: Obj | None, module: str, on_conflict: str, detail: str = ""
) -> Change | None:
    """The failed or skipped change for an object that `module` may not write; None where it may.

    `detail` is one or more sentences to add, such as what an adoption would change.
    """
    owner = owning_module(observed) if observed else module
    if owner == module or (not owner and on_conflict == "adopt"):
        return None
    if owner:
        return conflict(ref, observed, on_conflict, f"Owned by the module {owner}; use another name.")
    whose = f"Managed by {other}" if (other := owner_of(observed)) else "Not created by us"
    return conflict(
        ref,
        observed,
        on_conflict,
        f"{whose}; remove it, or set on_conflict to adopt or skip. {detail}".strip(),
    )


def conflict(ref: Ref, observed: Obj | None, on_conflict: str, message: str) -> Change:
    return Change(
        SKIPPED if on_conflict == "skip" else FAILED, ref, observed, reason=Reason.CONFLICT, message=message
    )
