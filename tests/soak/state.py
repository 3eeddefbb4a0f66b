"""What the clusters hold, and how two such states compare."""

import json
import re
from typing import NamedTuple

FOREIGN = {"soak/foreign": "true"}
RIVAL_LABEL = "soak/rival"
STAND_IN = "soak/stand-in"  # Annotates the ReplicaSets and pods that the world makes in a controller's place.
RESTART_RECORD = (
    "reconcile-kube-restart"  # The ConfigMap in which target_config keeps the time of its last gated change.
)
WORKLOADS = ("deployments", "statefulsets", "daemonsets")

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_NAME_SUFFIX = re.compile(r"(?<=-poll-|-made-)[0-9a-f]{6}")
# The server chooses these anew each time. Only its owner makes a copy immutable, so a copy made from nothing
# is not.
_INCIDENTAL = {
    "reconcile.kube/history",  # It is lost with a Deployment that the rival deletes.
    "uid",
    "resourceVersion",
    "managedFields",
    "clusterIP",
    "clusterIPs",
    "immutable",
    RIVAL_LABEL,
}
_RANDOM = {"reconcile.kube/restarted-for", "reconcile.kube/replaced-version", "reconcile.kube/admitted"}
_POLLS = {"reconcile.kube/restart", "reconcile.kube/polled-at", "latestImageRegistryPoll"}
_HISTORY = {"generation", "observedGeneration", "deprecated.daemonset.template.generation", *_RANDOM, *_POLLS}


class Key(NamedTuple):
    cluster: str
    path: str

    @classmethod
    def of(cls, cluster, request):
        return cls(cluster, request.object_path)

    @property
    def namespace(self):
        return self.path.split("/")[-3] if "/namespaces/" in self.path else ""

    @property
    def resource(self):
        return self.path.split("/")[-2]

    @property
    def name(self):
        return self.path.split("/")[-1]

    def __repr__(self):
        return f"{self.cluster}:{self.resource}/{self.namespace}/{self.name}"


def is_foreign(obj):
    return FOREIGN.items() <= obj["metadata"].get("labels", {}).items()


def is_ours(obj):
    return "reconcile.kube/module" in obj["metadata"].get("labels", {}) and not (
        is_foreign(obj) or is_stand_in(obj)
    )


def is_stand_in(obj):
    return obj is not None and STAND_IN in obj["metadata"].get("annotations", {})


def is_ready(pod):
    return any(
        (entry["type"], entry["status"]) == ("Ready", "True") for entry in pod["status"].get("conditions", [])
    )


def without_random_names(text):
    return _NAME_SUFFIX.sub("*", text)


def answering(state):
    """What clients get: for each pod that serves, its catalog, image digest and content."""
    return sorted(
        (
            without_random_names(key.name),
            pod["status"]["containerStatuses"][0]["imageID"],
            pod["metadata"]["annotations"].get("reconcile.kube/content", ""),
        )
        for key, pod in state.items()
        if key.resource == "pods" and is_stand_in(pod) and is_ready(pod)
    )


def version(obj):
    return obj and obj["metadata"]["resourceVersion"]


def essence(state, key, *, history=True):
    """The object without what differs from one world to the next.

    With `history`, a workload shows how often it has rolled.
    """
    if key not in state:
        return None
    dropped = _INCIDENTAL | (set() if history and key.resource in WORKLOADS else _HISTORY)
    uids = {obj["metadata"]["uid"] for obj in state.values()}

    def reduced(value):
        if isinstance(value, list):
            return [reduced(item) for item in value]
        if not isinstance(value, dict):
            return without_random_names(_TIME.sub("(time)", value)) if isinstance(value, str) else value
        kept = {
            name: "(random)" if name in _RANDOM else reduced(item)
            for name, item in value.items()
            if name not in dropped
        }
        if "ownerReferences" in value:
            kept["ownersExist"] = all(owner["uid"] in uids for owner in value["ownerReferences"])
        return {name: item for name, item in kept.items() if item != {}}

    return reduced(state[key])


def difference(found, wanted, path=""):
    """Where two essences first differ, in words; empty if they do not."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        inner = (
            difference(found.get(name), wanted.get(name), f"{path}.{name}")
            for name in sorted({*found, *wanted})
        )
        return next(filter(None, inner), "")
    return (
        ""
        if found == wanted
        else f"{path or 'it'} is {json.dumps(found)[:400]}, not {json.dumps(wanted)[:400]}"
    )
