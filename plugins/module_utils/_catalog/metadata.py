"""The labels and annotations that this module stores. docs/labels.md lists them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from .._engine.ownership import MANAGED_BY_LABEL, MANAGER, MODULE_LABEL, PREFIX, controller_of, owning_module
from .._kube.resources import Obj, annotations_of, json_object, labels_of

MODULE = "catalog_registry"
OLM_CATALOG = "olm.catalogSource"
OLM_MANAGED = "olm.managed"

CATALOG = PREFIX + "catalog"
PLACE = PREFIX + "place"
MODE = PREFIX + "mode"
ORIGINAL_SPEC = PREFIX + "original-spec"
HIDDEN_IMAGE_TEMPLATE = PREFIX + "image-template"
MANIFEST = PREFIX + "manifest"
MANIFEST_KEYS = PREFIX + "manifest-keys"
SETTINGS = PREFIX + "settings"
ADMITTED = PREFIX + "admitted"
POLLED_AT = PREFIX + "polled-at"
RETRIED_AT = PREFIX + "retried-at"
PULL_SECRETS = PREFIX + "pull-secrets"
CREATED_FOR = PREFIX + "created-for"
KEPT_FROM = PREFIX + "kept-from"
REPLACED_VERSION = PREFIX + "replaced-version"  # Release 0.1.0 wrote it.
CONTENT = PREFIX + "content"
RESTART = PREFIX + "restart"
VERSION = PREFIX + "version"
PACKING = PREFIX + "packing"
HISTORY = PREFIX + "history"
ROLLED_BACK = PREFIX + "rolled-back"
PINNED = PREFIX + "pinned"

# Tools use these to track one object, so they must not be copied to another.
_BOOKKEEPING = (
    PREFIX,
    "operator-sdk/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "argocd.argoproj.io/tracking-id",
)


def users_entries(entries: Mapping[str, str]) -> dict[str, str]:
    """Labels or annotations, without ours and those that other tools track objects with."""
    return {
        key: value
        for key, value in entries.items()
        if not key.startswith(_BOOKKEEPING) and key != MANAGED_BY_LABEL
    }


def has_other_manager(obj: Obj) -> bool:
    labels = labels_of(obj)
    return labels.get(MANAGED_BY_LABEL, MANAGER) != MANAGER or labels.get(MODULE_LABEL, MODULE) != MODULE


def is_managed(obj: Obj | None) -> bool:
    """True if any of our labels is left, so that a run restores the rest, and no other manager is named."""
    labels = labels_of(obj)
    if obj is None or has_other_manager(obj):
        return False
    if PLACE in annotations_of(obj):
        # A copy that someone made under another name has all our labels, but is theirs.
        return annotations_of(obj)[PLACE] == place(
            obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
        )
    return owning_module(obj) == MODULE or CATALOG in labels or CATALOG in annotations_of(obj)


def place(namespace: str, name: str) -> str:
    return f"{namespace}/{name}"


def catalog_of(obj: Obj | None) -> str:
    """The catalog for which we made the object; empty for anyone else's."""
    return (labels_of(obj).get(CATALOG) or annotations_of(obj).get(CATALOG, "")) if is_managed(obj) else ""


def created_for(config_map: Obj) -> str:
    """The catalog whose removal deletes the ConfigMap; empty if we did not create it."""
    return annotations_of(config_map).get(CREATED_FOR, "") if is_managed(config_map) else ""


def owners(obj: Obj | None) -> list[Obj]:
    return (obj["metadata"].get("ownerReferences") or []) if obj else []


def foreign_controller(obj: Obj | None) -> str:
    """The kind and name of the object's controlling owner, unless that is a CatalogSource."""
    controller = controller_of(obj)
    return "" if controller.startswith("CatalogSource ") else controller


def uid_of(obj: Obj | None) -> str:
    return obj["metadata"].get("uid", "") if obj else ""


def is_owned_by(obj: Obj | None, owner: Obj | None) -> bool:
    return any(reference["uid"] == uid_of(owner) for reference in owners(obj))


def encode(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def json_annotation(obj: Obj | None, annotation: str) -> Obj:
    """The mapping that we stored in an annotation; empty if it is missing or damaged."""
    text = annotations_of(obj).get(annotation)
    return (json_object(text) if text else None) or {}


def digest(value: Any) -> str:
    return text_digest(encode(value).encode())


def text_digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:20]


def annotations_named(live: Obj | None, *annotations: str) -> dict[str, str]:
    return {key: value for key, value in annotations_of(live).items() if key in annotations}
