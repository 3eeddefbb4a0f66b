"""Explains a failed pull by the catalog's Secrets. The kubelet skips an unusable one, and reports only the registry's 401."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ...engine.parallel import attempt
from ...kube.client import Client
from ...kube.errors import Failure
from ...kube.resources import SECRET, Obj, Ref
from ..model import Catalog
from .diagnosis import IMAGE_PULL_FAILED, Diagnosis

_LOGIN_TYPE = "kubernetes.io/dockerconfigjson"
_LOGIN_TYPES = (_LOGIN_TYPE, "kubernetes.io/dockercfg")


def with_secret_faults(client: Client, catalog: Catalog, events: Sequence[Obj], diagnosis: Diagnosis) -> Diagnosis:
    """`events` are those of the pod that cannot pull."""
    if diagnosis.reason != IMAGE_PULL_FAILED:
        return diagnosis
    faults, unread = [], []
    for name in catalog.pull_secrets:
        ref = Ref(SECRET, catalog.namespace, name)
        secret = attempt(partial(client.get, ref))
        if secret is None or (isinstance(secret, Failure) and name in _missed_by_kubelet(events)):
            faults.append(f"spec.secrets: {ref} does not exist.")
        elif isinstance(secret, Failure):
            unread.append(f"Check that {ref} exists and has the type {_LOGIN_TYPE}; it could not be read ({secret.reason}).")
        elif secret.get("type") not in _LOGIN_TYPES:
            faults.append(f"spec.secrets: {ref} has the type {secret.get('type')}, and a pull needs {_LOGIN_TYPE}.")
    return diagnosis._replace(message=" ".join([*faults, *unread, diagnosis.message]))


def _missed_by_kubelet(events: Sequence[Obj]) -> list[str]:
    """Its event lists them in brackets: "Unable to retrieve some image pull secrets (one, two); ..."."""
    messages = [event.get("message", "") for event in events if event.get("reason") == "FailedToRetrieveImagePullSecret"]
    return messages[-1].partition("(")[2].partition(")")[0].split(", ") if messages else []
