"""The health of catalogs that name only an address. Nobody here runs their pods, so it is judged from outside."""

from __future__ import annotations

import socket
from collections.abc import Sequence

from ...engine.parallel import parallel
from ...kube.client import Client
from ...kube.resources import Ref, Resource, labels_of
from ..address import service_at
from ..job import Health, Job
from ..manifests import split_address
from ..model import SERVICE
from ..modes import STANDALONE
from ..observe import refresh
from ..scope import Scope
from .assessing import is_draining, olm_status
from .diagnosis import NOT_SERVING, OBJECT_MISSING, STARTING, Diagnosis

ENDPOINT_SLICE = Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
CONNECT_SECONDS = 3


def assess_addresses(client: Client, jobs: Sequence[Job], *, may_connect: bool) -> None:
    """Asks the Service's endpoints, or else OLM, or else the address itself."""
    services = {job: service_at(job.catalog.address) for job in jobs}
    scopes = {service.namespace: Scope(service.namespace) for service in services.values() if service}
    refresh(client, [(scope, kind) for scope in scopes.values() for kind in (SERVICE, ENDPOINT_SLICE)])

    def assess(job: Job) -> None:
        service = services[job]
        health = _by_endpoints(job, service, scopes[service.namespace]) if service else None
        health = health or _by_olm(job) or (_by_connecting(job) if may_connect else None)
        health = health or Health(Diagnosis(STARTING, f"{job.catalog.address} was not tried, because wait is false."))
        job.health = health._replace(draining=is_draining(job, job.scope.pods(job.catalog.name)))

    parallel(assess, jobs, client.connection.concurrency)


def _by_endpoints(job: Job, ref: Ref, scope: Scope) -> Health | None:
    service, number = scope.get(ref), split_address(job.catalog.address)[1]
    if scope.failure or (service and service["spec"]["type"] == "ExternalName"):
        return None
    if service is None:
        return Health(Diagnosis(OBJECT_MISSING, f"{ref}, which the address names, does not exist."))
    names = [port.get("name", "") for port in service["spec"].get("ports", []) if port["port"] == number]
    if not names and service["spec"].get("clusterIP") != "None":
        return Health(Diagnosis(NOT_SERVING, f"{ref} has no port {number}.", certain=True))
    for piece in scope.all(ENDPOINT_SLICE):
        if labels_of(piece).get("kubernetes.io/service-name") != ref.name:
            continue
        target_port = next((port["port"] for port in piece.get("ports") or [] if port.get("name", "") in names), number)
        for endpoint in piece.get("endpoints") or []:
            if endpoint.get("conditions", {}).get("ready", True):
                pod = endpoint.get("targetRef", {}).get("name")
                return Health(answering=True, endpoint=(ref.namespace, pod, target_port) if pod else None)
    return Health(Diagnosis(NOT_SERVING, f"{ref} has no ready endpoint."))


def _by_olm(job: Job) -> Health | None:
    connection = olm_status(job).get("connectionState", {})
    if connection.get("address") != job.catalog.address:
        return None
    state = connection["lastObservedState"]
    if state in ("READY", "IDLE"):
        return Health(answering=True)
    reason = STARTING if state == "CONNECTING" else NOT_SERVING
    return Health(Diagnosis(reason, f"OLM's connection to {job.catalog.address} is in the state {state}."))


def _by_connecting(job: Job) -> Health:
    address = job.catalog.address
    try:
        socket.create_connection(split_address(address), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        words = f"Cannot connect to {address} from where this task runs: {getattr(error, 'strerror', None) or error}."
        # Where OLM runs, it may reach what this machine cannot.
        return Health(Diagnosis(NOT_SERVING, words, certain=job.mode == STANDALONE))
    return Health(answering=True)
