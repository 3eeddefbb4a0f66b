"""Plays the controllers and the kubelet for the Deployments of one namespace, through the real API server.

It takes one step each time that a run lists pods, and none between runs. So a rollout takes a few rounds of
waiting on any machine, and a run that does not wait leaves it unfinished.
"""

import contextlib
import secrets
import threading

import urllib3

from testbed.api import ApiError

from .state import STAND_IN, is_foreign, is_ready


class Workloads:
    def __init__(self, api, namespace, digests):
        """`digests` holds what each tag resolves to, and may be changed. Any other tag cannot be pulled."""
        self.digests = digests
        self._api, self._lock = api, threading.Lock()
        self._pods = f"/api/v1/namespaces/{namespace}/pods"
        self._deployments = f"/apis/apps/v1/namespaces/{namespace}/deployments"
        self._replica_sets = f"/apis/apps/v1/namespaces/{namespace}/replicasets"

    def is_watched(self, request):
        return request.is_list and request.path == self._pods

    def step(self, _request):
        # The server may be restarting, or the namespace terminating. As with a controller, the next step
        # starts afresh.
        with self._lock, contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
            deployments, replica_sets, pods = map(
                self._api.list, (self._deployments, self._replica_sets, self._pods)
            )
            for pod in pods:
                if "containerStatuses" not in pod["status"] and not is_foreign(pod):
                    self._start(pod)
            stay = {uid for deployment in deployments for uid in self._roll(deployment, replica_sets, pods)}
            for path, objects in ((self._pods, pods), (self._replica_sets, replica_sets)):
                for obj in objects:
                    if (
                        STAND_IN in obj["metadata"].get("annotations", {})
                        and not {obj["metadata"]["uid"], _owner(obj)} & stay
                    ):
                        self._api.delete(f"{path}/{obj['metadata']['name']}")

    def _roll(self, deployment, replica_sets, pods):
        """The uids of the ReplicaSets that stay."""
        template = deployment["spec"]["template"]
        owned = [one for one in replica_sets if _owner(one) == deployment["metadata"]["uid"]]
        current = next((one for one in owned if one["spec"]["template"] == template), None)
        own_pods = [pod for pod in pods if current and _owner(pod) == current["metadata"]["uid"]]
        if current is None:
            spec = {"selector": deployment["spec"]["selector"], "template": template}
            self._api.create(self._replica_sets, _child(deployment, "Deployment", spec))
        elif not own_pods:
            self._api.create(self._pods, _child(current, "ReplicaSet", template["spec"]))
        return [one["metadata"]["uid"] for one in ([current] if any(map(is_ready, own_pods)) else owned)]

    def _start(self, pod):
        (container,) = pod["spec"]["containers"]
        image = container["image"]
        name, _, pinned = image.partition("@")
        if digest := pinned or self.digests.get(image):
            state = {"state": {"running": {}}, "imageID": f"{name}@{digest}", "ready": True}
        else:
            state = {"state": {"waiting": {"reason": "ErrImagePull", "message": f"{image}: not found"}}}
        status = {
            "phase": "Running" if digest else "Pending",
            "conditions": [{"type": "Ready", "status": str(bool(digest))}],
            "containerStatuses": [{"name": container["name"], "image": image, **state}],
        }
        self._api.patch(f"{self._pods}/{pod['metadata']['name']}/status", {"status": status})


def _owner(obj):
    return next((owner["uid"] for owner in obj["metadata"].get("ownerReferences", [])), None)


def _child(owner, kind, spec):
    identity, template = owner["metadata"], owner["spec"]["template"]["metadata"]
    metadata = {
        "name": f"{identity['name']}-made-{secrets.token_hex(3)}",
        "labels": template["labels"],
        "annotations": {**template["annotations"], STAND_IN: ""},
        "ownerReferences": [
            {"apiVersion": "apps/v1", "kind": kind, "name": identity["name"], "uid": identity["uid"]}
        ],
    }
    return {"metadata": metadata, "spec": spec}
