"""How revisions are stored. target_config writes them, and a rollout installs them on the nodes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from .._engine.names import quoted
from .._engine.ownership import MANAGED_BY_LABEL, MANAGER, PREFIX
from .._kube.documents import load_documents
from .._kube.errors import InvalidInput
from .._kube.resources import Obj, annotations_of

# A label on each revision: the name of the ConfigMap that it is a copy of.
REVISION_OF = PREFIX + "revision-of"
# An annotation with the number: on a revision, on the ConfigMap whose content it has, and on a static pod.
REVISION = PREFIX + "revision"
# An annotation on a revision: the mirror pods that run it, or may go back to it. It keeps it from pruning.
USED_BY = PREFIX + "used-by"
# Every ConfigMap of target_config gets these two keys.
REASON_KEY, VERSION_KEY = "forceRedeploymentReason", "version"
MANIFEST_KEY = "pod.yaml"
_VARIABLE_NAME = r"[A-Za-z0-9_.-]+"
PLACEHOLDER = re.compile(rf"\$\{{({_VARIABLE_NAME})\}}")
MIRROR = "kubernetes.io/config.mirror"  # The kubelet's annotation on the API object of a static pod.


def check_variable_name(field: str, name: str) -> None:
    if not re.fullmatch(_VARIABLE_NAME, name):
        raise InvalidInput(field, f"{quoted(name)} is not a name of letters, digits, '_', '-' and '.'.")


def annotated(obj: Obj, annotations: Mapping[str, str] | None) -> Obj:
    if not annotations:
        return obj
    return {**obj, "metadata": {**obj["metadata"], "annotations": {**annotations_of(obj), **annotations}}}


def revision_selector(name: str = "") -> str:
    """Selects the revisions of one ConfigMap, or of all."""
    return f"{MANAGED_BY_LABEL}={MANAGER},{REVISION_OF}" + (f"={name}" if name else "")


def revision_of(obj: Obj | None) -> int:
    """The number that the object is annotated with, or 0."""
    text = str(annotations_of(obj).get(REVISION, ""))
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def by_number(name: str, listed: Iterable[Obj]) -> dict[int, Obj]:
    """The revisions of one ConfigMap. A copy that someone made under another name is not one."""
    return {
        number: obj
        for obj in listed
        if (number := revision_of(obj)) and obj["metadata"]["name"] == f"{name}-{number}"
    }


def users_of(revision: Obj) -> set[str]:
    return set(filter(None, annotations_of(revision).get(USED_BY, "").split(",")))


def pod_template(revision: Obj) -> Obj:
    """The pod in a revision, with its per-node placeholders still in it."""
    subject, data = f"ConfigMap {revision['metadata']['name']}", revision.get("data") or {}
    keys = [MANIFEST_KEY] if MANIFEST_KEY in data else sorted(data.keys() - {REASON_KEY, VERSION_KEY})
    if len(keys) != 1:
        raise InvalidInput(subject, f"has {len(keys)} renderings; give the manifest the key {MANIFEST_KEY}.")
    return parse_pod(subject, data[keys[0]])


def parse_pod(subject: str, text: str) -> Obj:
    """Checks only the fields that we read. The API server judges the rest."""
    documents = load_documents(subject, text, secret=True)
    if len(documents) != 1:
        raise InvalidInput(subject, f"holds {len(documents)} documents, and a static pod is exactly one.")
    pod = documents[0]
    if not isinstance(pod, dict) or (pod.get("apiVersion"), pod.get("kind")) != ("v1", "Pod"):
        raise InvalidInput(subject, "is not a pod: it needs apiVersion: v1 and kind: Pod.")
    metadata, spec = pod.get("metadata"), pod.get("spec")
    if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str):
        raise InvalidInput(subject, "is not a valid pod: it has no metadata.name.")
    if not isinstance(metadata.get("annotations") or {}, dict):
        raise InvalidInput(subject, "is not a valid pod: metadata.annotations must be a mapping.")
    containers = spec.get("containers") if isinstance(spec, dict) else None
    if not (containers and isinstance(containers, list) and all(isinstance(one, dict) for one in containers)):
        raise InvalidInput(subject, "is not a valid pod: spec.containers must list its containers.")
    return pod
