"""Ways to etcd's members through the API server's port-forward."""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ..kube.client import Client
from ..kube.errors import Failure
from ..kube.portforward import forward
from ..kube.resources import POD, Obj, is_terminating
from .addresses import CLIENT_PORT
from .etcd_api import EtcdConnection, EtcdError, time_left
from .etcd_options import MAX_ENDPOINTS, Pods
from .survey import Route

_LISTEN_FLAGS = ("listen-client-http-urls", "listen-client-urls")


def find_pods(client: Client, pods: Pods, task_namespace: str) -> list[Obj]:
    namespace = pods.namespace or task_namespace
    selector = pods.label_selector or ("component=etcd" if namespace == "kube-system" else "app=etcd")
    found = client.list(POD, namespace, labels=selector, fresh=True)
    if not 0 < len(found) <= MAX_ENDPOINTS:
        raise Failure(
            "NoEndpoints", f"{len(found)} pods in {namespace} match {selector}; check etcd.pods.namespace and label_selector."
        )
    return found


def listener(pod: Obj) -> tuple[str, int]:
    """The scheme and port on which the pod's etcd answers HTTP, by its flags or their environment variables."""
    words = []
    for container in pod["spec"]["containers"]:
        words += [*container.get("command", ()), *container.get("args", ())]
        words += [f"{variable['name']}={variable.get('value', '')}" for variable in container.get("env", ())]
    for flag in _LISTEN_FLAGS:
        variable = "ETCD_" + flag.upper().replace("-", "_")
        if match := re.search(rf"(?:--{flag}|{variable})[= ][\"']?(https?)://[^\s,]*:(\d{{1,5}})\b", " ".join(words)):
            return match[1], int(match[2])
    return "https", CLIENT_PORT


def pod_route(client: Client, pod: Obj, tls: ssl.SSLContext | None, http_port: int | None) -> Route:
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    status = pod.get("status") or {}
    scheme, port = listener(pod)
    context = tls if scheme == "https" else None

    @contextmanager
    def connect(deadline: float) -> Iterator[EtcdConnection]:
        # A member that is on its way out may still answer, but cannot be counted on.
        if is_terminating(pod):
            raise EtcdError("its pod is being deleted")
        if status.get("phase") != "Running":
            raise EtcdError(f"its pod is {status.get('phase', 'Pending')}")
        tunnel = forward(client, namespace, name, http_port or port, time_left(deadline))
        with tunnel as local_port, closing(EtcdConnection("127.0.0.1", local_port, context, deadline)) as etcd:
            yield etcd

    node = pod["spec"].get("nodeName", "")
    hints = {name, status.get("podIP"), node if pod["spec"].get("hostNetwork") else None}
    return Route(f"pod {namespace}/{name}", frozenset(filter(None, hints)), connect)
