"""Find etcd's members and ask them how they are."""

from __future__ import annotations

from dataclasses import replace

from ..engine.entry import Run
from ..kube.errors import Failure
from .direct import advertised_route, direct_route, find_endpoints
from .etcd_options import EtcdOptions, Pods
from .etcd_tls import Tls, etcd_tls
from .quorum import Verdict
from .survey import survey


def check_health(run: Run, options: EtcdOptions, namespace: str) -> Verdict:
    """The voter arithmetic. Raises `Failure` where we lack the addresses, certificates or rights to ask."""
    run.progress.start("asking etcd")
    pods = options.pods
    verdict, tls = _through_pods(run, options, pods, namespace) if pods else _directly(run, options, namespace)
    if verdict.reason == "Unreachable" and tls.shortfall:
        raise Failure(tls.shortfall.reason, f"{tls.shortfall.message} {verdict.message}")
    return verdict


def _directly(run: Run, options: EtcdOptions, namespace: str) -> tuple[Verdict, Tls]:
    endpoints = options.endpoints or find_endpoints(run.client, namespace, own_ca="ca_cert" in options.pem_paths)
    tls = etcd_tls(run, options) if any(endpoint.scheme == "https" for endpoint in endpoints) else Tls()
    routes = [direct_route(endpoint, tls.context, options.http_port) for endpoint in endpoints]
    verdict = survey(routes, lambda url: advertised_route(url, tls.context, options.http_port), options.timeout)
    if verdict.reason == "Unreachable" and not options.endpoints:
        verdict = replace(verdict, message=f"{verdict.message} From outside the cluster, set etcd.pods.")
    return verdict, tls


def _through_pods(run: Run, options: EtcdOptions, selection: Pods, namespace: str) -> tuple[Verdict, Tls]:
    from .forwarded import find_pods, listener, pod_route  # Only this way needs the websocket library.

    pods = find_pods(run.client, selection, namespace)
    tls = etcd_tls(run, options) if any(listener(pod)[0] == "https" for pod in pods) else Tls()
    routes = [pod_route(run.client, pod, tls.context, options.http_port) for pod in pods]
    return survey(routes, lambda _url: None, options.timeout), tls
