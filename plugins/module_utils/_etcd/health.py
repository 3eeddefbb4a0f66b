"""Finds etcd's members and certificates, and asks the members directly or through a port-forward."""

from __future__ import annotations

import base64
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .._engine.read import Reader
from .._kube.client import Client
from .._kube.config import read_pem
from .._kube.errors import Failure
from .._kube.files import Files
from .._kube.portforward import forward
from .._kube.reasons import Reason
from .._kube.resources import POD, Obj, Ref, is_terminating
from .._kube.tls import client_context, load_client_certificate
from .client import EtcdClient, EtcdError, time_left
from .members import Route, probe_members
from .openshift import (
    CA_BUNDLE,
    CLIENT_PORT,
    CLIENT_SECRET,
    ENDPOINTS,
    ETCD_NAMESPACE,
    NODE,
    client_url,
    endpoint_urls,
    internal_addresses,
)
from .options import MAX_ENDPOINTS, Endpoint, EtcdOptions, Pods, parse_endpoint
from .quorum import Verdict, not_checked

# Recent OpenShift serves only gRPC on the client port, and HTTP on this one.
SEPARATE_HTTP_PORT = 2381
_CONTROL_PLANE_ROLES = ("control-plane", "master", "arbiter")
_LISTEN_FLAGS = ("listen-client-http-urls", "listen-client-urls")


class Access(NamedTuple):
    """What a task has for reaching etcd.

    The reader and the client are made on demand: with endpoints and certificates, no kubeconfig is needed.
    """

    options: EtcdOptions
    namespace: str
    files: Files
    reader: Callable[[], Reader]
    client: Callable[[], Client]  # Only for port-forwards.
    show_progress: Callable[[str], None]
    with_version: bool = False  # Also ask for the versions, at one more request to each member.


class _Tls(NamedTuple):
    context: ssl.SSLContext | None = None
    # Why we have no client certificate. It matters only if etcd turns out to want one.
    no_certificate: Failure | None = None


def check_health(access: Access) -> Verdict:
    """Counts the voters, and grants no exception."""
    access.show_progress("asking etcd")
    try:
        verdict, tls = (
            _ask_pods(access, access.options.pods) if access.options.pods else _ask_endpoints(access)
        )
    except Failure as failure:
        return not_checked(failure)
    if verdict.reason == Reason.UNREACHABLE and (cause := tls.no_certificate):
        return not_checked(Failure(cause.reason, f"{cause.message} {verdict.message}"))
    return verdict


def _ask_endpoints(access: Access) -> tuple[Verdict, _Tls]:
    options = access.options
    endpoints = options.endpoints or _find_endpoints(
        access.reader(), access.namespace, own_ca="ca_cert" in options.pem_paths
    )
    tls = _load_tls(access) if any(endpoint.scheme == "https" for endpoint in endpoints) else _Tls()

    def connect(endpoint: Endpoint, deadline: float) -> closing[EtcdClient]:
        return closing(EtcdClient(str(endpoint), tls.context, deadline))

    def route(endpoint: Endpoint) -> Route:
        dialled = endpoint._replace(port=options.http_port or endpoint.port)
        may_be_split = options.http_port is None and endpoint.port == CLIENT_PORT
        fallback = partial(connect, endpoint._replace(port=SEPARATE_HTTP_PORT)) if may_be_split else None
        return Route(str(dialled), frozenset({str(endpoint)}), partial(connect, dialled), fallback)

    def advertised_route(url: str) -> Route | None:
        endpoint = parse_endpoint(url)
        return route(endpoint) if endpoint and (endpoint.scheme == "https") == bool(tls.context) else None

    verdict = probe_members(
        [route(endpoint) for endpoint in endpoints],
        advertised_route,
        options.timeout,
        with_version=access.with_version,
    )
    if verdict.reason == Reason.UNREACHABLE and not options.endpoints:
        verdict = replace(verdict, message=f"{verdict.message} From outside the cluster, set etcd.pods.")
    return verdict, tls


def _find_endpoints(reader: Reader, namespace: str, *, own_ca: bool) -> list[Endpoint]:
    """The endpoints that etcd-endpoints in `namespace` lists, or else the control-plane nodes.

    Outside openshift-etcd, the nodes may run another etcd than the task means. So they are used only if the
    task gives its own CA, which another etcd would not match, and the cluster is not OpenShift.
    """
    ref = ENDPOINTS._replace(namespace=namespace)
    if namespace == ETCD_NAMESPACE:
        urls = _openshift_urls(reader) or _node_urls(reader)
    elif listing := reader.get(ref):
        urls = endpoint_urls(listing, with_bootstrap=True)
    else:
        urls = _node_urls(reader) if own_ca and not _openshift_urls(reader) else []
    if not urls:
        raise Failure(Reason.NO_ENDPOINTS, f"Set etcd.endpoints or etcd.pods: there is no {ref}.")
    return [endpoint for endpoint in map(parse_endpoint, urls) if endpoint]


def _openshift_urls(reader: Reader) -> list[str]:
    try:
        listing = reader.get(ENDPOINTS)
        return endpoint_urls(listing, with_bootstrap=True) if listing else []
    except Failure:
        return []  # The nodes lead to the same etcd.


def _node_urls(reader: Reader) -> list[str]:
    nodes = [
        node
        for role in _CONTROL_PLANE_ROLES
        for node in reader.list(NODE, labels=f"node-role.kubernetes.io/{role}")
    ]
    return sorted({client_url(address) for node in nodes for address in internal_addresses(node)})


def _ask_pods(access: Access, selection: Pods) -> tuple[Verdict, _Tls]:
    namespace = selection.namespace or access.namespace
    selector = selection.label_selector or ("component=etcd" if namespace == "kube-system" else "app=etcd")
    pods = access.reader().list(POD, namespace, labels=selector)
    if not 0 < len(pods) <= MAX_ENDPOINTS:
        advice = "check etcd.pods.namespace and label_selector"
        raise Failure(Reason.NO_ENDPOINTS, f"{len(pods)} pods in {namespace} match {selector}; {advice}.")
    tls = _load_tls(access) if any(listener(pod)[0] == "https" for pod in pods) else _Tls()
    routes = [_pod_route(access.client(), pod, tls.context, access.options.http_port) for pod in pods]
    timeout = access.options.timeout
    return probe_members(routes, lambda _url: None, timeout, with_version=access.with_version), tls


def listener(pod: Obj) -> tuple[str, int]:
    """The scheme and port on which the pod's etcd answers HTTP, by its flags or its environment."""
    words = []
    for container in pod["spec"]["containers"]:
        words += [*container.get("command", ()), *container.get("args", ())]
        words += [f"{variable['name']}={variable.get('value', '')}" for variable in container.get("env", ())]
    for flag in _LISTEN_FLAGS:
        variable = "ETCD_" + flag.upper().replace("-", "_")
        if match := re.search(
            rf"(?:--{flag}|{variable})[= ][\"']?(https?)://[^\s,]*:(\d{{1,5}})\b", " ".join(words)
        ):
            return match[1], int(match[2])
    return "https", CLIENT_PORT


def _pod_route(client: Client, pod: Obj, tls: ssl.SSLContext | None, http_port: int | None) -> Route:
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    status = pod.get("status") or {}
    scheme, port = listener(pod)

    @contextmanager
    def connect(deadline: float) -> Iterator[EtcdClient]:
        # A member that is on its way out may still answer, but cannot be counted on.
        if is_terminating(pod):
            raise EtcdError("its pod is being deleted")
        if status.get("phase") != "Running":
            raise EtcdError(f"its pod is {status.get('phase', 'Pending')}")
        with forward(client, namespace, name, http_port or port, time_left(deadline)) as local_port:
            # There is no host name to check. The API server picks the pod, and the CA shows that it is etcd.
            url = f"{scheme}://127.0.0.1:{local_port}"
            with closing(EtcdClient(url, tls, deadline, check_hostname=False)) as etcd:
                yield etcd

    node = pod["spec"].get("nodeName", "")
    hints = {name, status.get("podIP"), node if pod["spec"].get("hostNetwork") else None}
    return Route(f"pod {namespace}/{name}", frozenset(filter(None, hints)), connect)


def _load_tls(access: Access) -> _Tls:
    paths = access.options.pem_paths
    given = {name: read_pem(paths, name, "etcd.", access.files) for name in paths}
    if "ca_cert" in given:
        # An empty file must not come to mean "trust the system's store".
        context = client_context("etcd.ca_cert", given["ca_cert"] or "\n")
    else:
        (authority,) = _read_keys(access, CA_BUNDLE, ("ca-bundle.crt",), "etcd.ca_cert")
        context = client_context(str(CA_BUNDLE), authority)

    if "client_cert" in given:
        load_client_certificate(
            context, "etcd.client_cert", given["client_cert"], given.get("client_key", "")
        )
        return _Tls(context)
    try:
        pair = _read_keys(
            access, CLIENT_SECRET, ("tls.crt", "tls.key"), "etcd.client_cert and etcd.client_key"
        )
    except Failure as failure:
        if "ca_cert" not in given:
            raise
        return _Tls(context, failure)
    load_client_certificate(
        context, str(CLIENT_SECRET), *(base64.b64decode(part).decode(errors="replace") for part in pair)
    )
    return _Tls(context)


def _read_keys(access: Access, ref: Ref, keys: tuple[str, ...], instead: str) -> list[str]:
    try:
        data = (access.reader().get(ref) or {}).get("data") or {}
    except Failure as failure:
        reason = Reason.NO_CREDENTIALS if failure.reason == Reason.INVALID_INPUT else failure.reason
        raise Failure(reason, f"Set {instead}, since {ref} cannot be read. {failure.message}") from None
    if not all(data.get(key) for key in keys):
        raise Failure(
            Reason.NO_CREDENTIALS, f"Set {instead}, since there is no {ref} with {' and '.join(keys)}."
        )
    return [data[key] for key in keys]
