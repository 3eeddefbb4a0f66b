"""Judges a catalog by the pod that runs its wanted version, whoever runs that pod, or else by its address."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._engine.pods import (
    Diagnosis,
    condition_of,
    is_leaving,
    is_ready,
    is_serving,
    latest_event,
    seconds_since,
    with_log,
)
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, labels_of
from . import metadata
from .comparing import olms_image, pruned
from .manifests import split_address
from .model import ADDRESS, CONFIGMAP, ENDPOINT_SLICE, OLM, PORT, SERVICE, STANDALONE
from .rollout import Rollout, images, is_our_pod
from .snapshot import Endpoint, Health, Inspection, Namespace, Registry

REJECTION_SECONDS = 3  # A new quota or account refuses pods for a moment, until its controller has caught up.
RECONNECT_SECONDS = 150  # gRPC tries again at least every 120 s.
_OLM_CONTENT_VERSION = "olm.configMapResourceVersion"
_REFUSED_POD = re.compile(r"error creating new pod.*is (forbidden|invalid)|denied the request", re.DOTALL)
_SERVICE_HOST = re.compile(r"([a-z0-9-]+)\.([a-z0-9-]+)\.svc(?:\.cluster\.local\.?)?")
_LOGIN_TYPE = "kubernetes.io/dockerconfigjson"
_LOGIN_TYPES = (_LOGIN_TYPE, "kubernetes.io/dockercfg")
# After these faults Kubernetes waits up to five minutes before it tries again.
_BACKS_OFF = (Reason.POD_REJECTED, Reason.IMAGE_PULL_FAILED, Reason.CRASH_LOOPING, Reason.OUT_OF_MEMORY)


def assess(registry: Registry, now: float) -> Health:
    catalog, namespace, inspection = registry.catalog, registry.namespace, registry.inspection
    if catalog.source_type == ADDRESS and inspection:
        health = assess_address(registry, inspection.target) or _by_connection(registry, inspection)
        return health._replace(draining=_is_draining(registry, registry.pods))
    rollout = olm_rollout(registry) if registry.mode == OLM else registry.rollout
    pod = rollout.pod
    if registry.mode == OLM and not pod:
        diagnosis: Diagnosis | None = _without_olm_pod(registry, rollout)
    else:
        diagnosis = _judge_rollout(rollout, namespace, now)
    if pod and not diagnosis:
        diagnosis = _unreachable(registry, pod, now)
    return Health(
        diagnosis,
        pod,
        answering=namespace.get(catalog.service) is not None and any(map(is_serving, registry.pods)),
        draining=_is_draining(registry, rollout.others),
        endpoint=endpoint_of(pod) if pod else None,
    )


def endpoint_of(pod: Obj) -> Endpoint:
    return pod["metadata"]["namespace"], pod["metadata"]["name"], PORT


def _is_draining(registry: Registry, old_pods: Sequence[Obj]) -> bool:
    """Whether a pod that Kubernetes is about to remove still answers."""
    our_pods_go = registry.runs_here or registry.deployment is None
    return any(is_ready(pod) and (is_leaving(pod) or (our_pods_go and is_our_pod(pod))) for pod in old_pods)


def _judge_rollout(rollout: Rollout, namespace: Namespace, now: float) -> Diagnosis | None:
    pod, rejection = rollout.pod, condition_of(rollout.replica_set, "ReplicaFailure")
    if rejection.get("reason") == "FailedCreate" and (pod is None or is_leaving(pod)):
        return Diagnosis(
            Reason.POD_REJECTED, rejection.get("message", ""), rollout.rejected_for(now) > REJECTION_SECONDS
        )
    if pod is None:
        return Diagnosis(Reason.STARTING, "The Deployment has no pod of the wanted version yet.")
    return namespace.diagnose(pod, now)


def back_off_cause(registry: Registry) -> Reason:
    """The fault for which Kubernetes delays its next try of our pod; `Reason.NONE` if there is none."""
    found = _judge_rollout(registry.rollout, registry.namespace, 0)  # The time has no effect on the reason.
    return found.reason if found and found.reason in _BACKS_OFF else Reason.NONE


def olm_rollout(registry: Registry) -> Rollout:
    current = [pod for pod in registry.pods if not is_our_pod(pod) and _fits_for_olm(registry, pod)]
    return Rollout(current, [pod for pod in registry.pods if pod not in current])


def _fits_for_olm(registry: Registry, pod: Obj) -> bool:
    """Whether OLM's pod has what the catalog asks for. OLM compares a hash that only Go can compute."""
    catalog, spec, config = registry.catalog, pod["spec"], registry.catalog.pod_config
    if catalog.source_type == CONFIGMAP:
        content = registry.namespace.get(catalog.content) or {"metadata": {}}
        return labels_of(pod).get(_OLM_CONTENT_VERSION) == content["metadata"].get("resourceVersion")
    return (
        (olms_image(catalog, registry.source) or catalog.spec.get("image")) in images(spec)
        and ("extractContent" not in config or bool(spec.get("initContainers")))
        and config.get("nodeSelector", {}).items() <= spec.get("nodeSelector", {}).items()
        and all(pruned(one) in spec.get("tolerations", []) for one in config.get("tolerations", []))
    )


def olm_status(registry: Registry) -> Obj:
    return {} if registry.mode == STANDALONE else (registry.source or {}).get("status") or {}


def _without_olm_pod(registry: Registry, rollout: Rollout) -> Diagnosis:
    status, catalog = olm_status(registry), registry.catalog
    if status.get("reason", Reason.INVALID_INTERVAL_ERROR) != Reason.INVALID_INTERVAL_ERROR:
        words = status.get("message", "")
        if _REFUSED_POD.search(words):
            return Diagnosis(
                Reason.POD_REJECTED,
                f"OLM reports: {words}",
                final=words != registry.earlier_olm_message,
            )
        return Diagnosis(
            Reason.OBJECT_MISSING,
            f"There is no pod of the wanted version. OLM reports {status['reason']}: {words}",
        )
    old = next((pod for pod in rollout.others if not is_our_pod(pod) and not is_leaving(pod)), None)
    if registry.written:
        return Diagnosis(
            Reason.STARTING,
            "OLM has not started a pod of the wanted version; is its catalog operator running?",
        )
    if old is None:
        return Diagnosis(
            Reason.OBJECT_MISSING, "There is no registry pod; is OLM's catalog operator running?"
        )
    name = old["metadata"]["name"]
    if catalog.source_type == CONFIGMAP and _OLM_CONTENT_VERSION in labels_of(old):
        noticed = labels_of(registry.namespace.get(catalog.content)).get(metadata.OLM_MANAGED) == "true"
        advice = "" if noticed else " OLM sees edits at once only in a ConfigMap labelled olm.managed=true."
        return Diagnosis(
            Reason.STALE_CONTENT, f"pod {name} loaded an earlier version of {catalog.content}.{advice}"
        )
    return Diagnosis(
        Reason.DRIFTED,
        f"pod {name} ({', '.join(images(old['spec']))}) is not what the CatalogSource asks for.",
    )


def _unreachable(registry: Registry, pod: Obj, now: float) -> Diagnosis | None:
    """What keeps clients from a pod that is ready."""
    ref = registry.catalog.service
    service, name = registry.namespace.get(ref), pod["metadata"]["name"]
    if service is None:
        return Diagnosis(Reason.OBJECT_MISSING, f"{ref} is missing.", final=registry.runs_here)
    selector = service["spec"].get("selector")
    if not selector or not selector.items() <= labels_of(pod).items():
        return Diagnosis(Reason.DRIFTED, f"{ref} does not select pod {name}.", final=registry.runs_here)
    connection = olm_status(registry).get("connectionState", {})
    long_ready = seconds_since(condition_of(pod, "Ready").get("lastTransitionTime"), now) > RECONNECT_SECONDS
    long_failing = seconds_since(connection.get("lastConnect"), now) > RECONNECT_SECONDS
    if (
        connection.get("lastObservedState") == "TRANSIENT_FAILURE"
        and long_ready
        and long_failing
        and not registry.written
    ):
        advice = "check DNS, NetworkPolicies and proxy settings between them."
        return Diagnosis(
            Reason.NOT_SERVING,
            f"pod {name} is ready, but OLM cannot reach {connection.get('address')}; {advice}",
            True,
        )
    return None


def explained(registry: Registry, health: Health) -> Health:
    """The health, with what the pod's log and the pull secrets add to its diagnosis."""
    inspection, diagnosis = registry.inspection, health.diagnosis
    if not (inspection and diagnosis and health.pod):
        return health
    if diagnosis.reason == Reason.IMAGE_PULL_FAILED:
        faults = _pull_secret_faults(inspection, registry.namespace.events[metadata.uid_of(health.pod)])
        diagnosis = diagnosis._replace(message=" ".join([*faults, diagnosis.message]))
    return health._replace(diagnosis=with_log(diagnosis, inspection.log))


def _pull_secret_faults(inspection: Inspection, events: Sequence[Obj]) -> list[str]:
    """The kubelet skips a Secret that it cannot use, and reports only the image registry's 401."""
    # Its event lists those that it missed: "Unable to retrieve some image pull secrets (one, two); ...".
    event = latest_event(events, "FailedToRetrieveImagePullSecret")
    missed = event.partition("(")[2].partition(")")[0].split(", ")
    faults, unread = [], []
    for ref, found in inspection.secret_types.items():
        if found is None or (isinstance(found, Failure) and ref.name in missed):
            faults.append(f"spec.secrets: {ref} does not exist.")
        elif isinstance(found, Failure):
            why = f"it could not be read ({found.reason})"
            unread.append(f"Check that {ref} exists and has the type {_LOGIN_TYPE}; {why}.")
        elif found not in _LOGIN_TYPES:
            faults.append(f"spec.secrets: {ref} has the type {found}, and a pull needs {_LOGIN_TYPE}.")
    return faults + unread


def service_at(address: str) -> Ref | None:
    match = _SERVICE_HOST.fullmatch(split_address(address)[0])
    return Ref(SERVICE, match[2], match[1]) if match else None


def assess_address(registry: Registry, target: Namespace | None) -> Health | None:
    """From the endpoints of the Service in `target`, or else from OLM. None if only connecting can tell."""
    service = service_at(registry.catalog.address)
    return (_by_endpoints(registry, service, target) if service and target else None) or _by_olm(registry)


def _by_endpoints(registry: Registry, ref: Ref, namespace: Namespace) -> Health | None:
    service, number = namespace.get(ref), split_address(registry.catalog.address)[1]
    if namespace.failure or (service and service["spec"]["type"] == "ExternalName"):
        return None
    if service is None:
        return Health(Diagnosis(Reason.OBJECT_MISSING, f"{ref}, which the address names, does not exist."))
    names = [port.get("name", "") for port in service["spec"].get("ports", []) if port["port"] == number]
    if not names and service["spec"].get("clusterIP") != "None":
        return Health(Diagnosis(Reason.NOT_SERVING, f"{ref} has no port {number}.", final=True))
    for piece in namespace.all(ENDPOINT_SLICE):
        if labels_of(piece).get("kubernetes.io/service-name") != ref.name:
            continue
        target_port = next(
            (port["port"] for port in piece.get("ports") or [] if port.get("name", "") in names), number
        )
        for endpoint in piece.get("endpoints") or []:
            if endpoint.get("conditions", {}).get("ready", True):
                pod = endpoint.get("targetRef", {}).get("name")
                return Health(answering=True, endpoint=(ref.namespace, pod, target_port) if pod else None)
    return Health(Diagnosis(Reason.NOT_SERVING, f"{ref} has no ready endpoint."))


def _by_olm(registry: Registry) -> Health | None:
    connection = olm_status(registry).get("connectionState", {})
    if connection.get("address") != registry.catalog.address:
        return None
    state = connection["lastObservedState"]
    if state in ("READY", "IDLE"):
        return Health(answering=True)
    reason = Reason.STARTING if state == "CONNECTING" else Reason.NOT_SERVING
    return Health(
        Diagnosis(reason, f"OLM's connection to {registry.catalog.address} is in the state {state}.")
    )


def _by_connection(registry: Registry, inspection: Inspection) -> Health:
    address, error = registry.catalog.address, inspection.connect_error
    if error is None:
        return Health(Diagnosis(Reason.STARTING, f"{address} was not tried, because wait is false."))
    if not error:
        return Health(answering=True)
    words = f"Cannot connect to {address} from where this task runs: {error}."
    # Where OLM runs, it may reach what this machine cannot.
    return Health(Diagnosis(Reason.NOT_SERVING, words, final=registry.mode == STANDALONE))
