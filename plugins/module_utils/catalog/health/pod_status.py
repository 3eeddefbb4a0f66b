"""What a pod's status says, read without judging it."""

from __future__ import annotations

from ...engine.transitions import stored_conditions
from ...kube.resources import Obj, is_terminating


def condition_of(obj: Obj | None, type_: str) -> Obj:
    return next((entry for entry in stored_conditions(obj) if entry["type"] == type_), {})


def is_ready(pod: Obj) -> bool:
    return condition_of(pod, "Ready").get("status") == "True"


def is_leaving(pod: Obj) -> bool:
    return is_terminating(pod) or pod.get("status", {}).get("phase") in ("Failed", "Succeeded")


def is_serving(pod: Obj) -> bool:
    return is_ready(pod) and not is_leaving(pod)


def container_statuses(pod: Obj) -> list[Obj]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def image_id(pod: Obj | None) -> str:
    """Of the container that brings the catalog; empty until the kubelet has created it."""
    by_name = {status["name"]: status.get("imageID", "") for status in container_statuses(pod or {})}
    names = ("extract-content", "registry-server", "configmap-registry-server")
    return next((by_name[name] for name in names if name in by_name), "")
