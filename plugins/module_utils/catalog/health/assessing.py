"""Judges a catalog by the pod that runs its wanted version, whoever runs that pod."""

from __future__ import annotations

import re

from ...kube.resources import Obj, labels_of
from .. import marks
from ..clock import seconds_since
from ..job import Health, Job
from ..model import CONFIGMAP, INVALID_INTERVAL, PORT
from ..modes import OLM, STANDALONE
from ..scope import Scope
from .diagnosis import DRIFTED, NOT_SERVING, OBJECT_MISSING, POD_REJECTED, STALE_CONTENT, STARTING, Diagnosis
from .pod_status import condition_of, is_leaving, is_ready, is_serving
from .rollout import OLM_CONTENT_VERSION, Rollout, images, is_our_pod, olm_rollout, our_rollout

REJECTION_SECONDS = 3  # A new quota or account refuses pods for a moment, until its controller has caught up.
RECONNECT_SECONDS = 150  # gRPC tries again at least every 120 s.
_REFUSED_POD = re.compile(r"error creating new pod.*is (forbidden|invalid)|denied the request", re.DOTALL)


def assess(job: Job, now: float) -> Health:
    catalog, scope = job.catalog, job.scope
    if job.mode == OLM:
        rollout = olm_rollout(catalog, scope)
        diagnosis = judge_rollout(rollout, scope, now) if rollout.pod else _without_olm_pod(job, rollout)
    else:
        rollout = our_rollout(catalog, scope, scope.get(catalog.deployment))
        diagnosis = judge_rollout(rollout, scope, now)
    pod = rollout.pod
    if pod and not diagnosis:
        diagnosis = _unreachable(job, pod, now)
    routed = scope.get(catalog.service) is not None
    return Health(
        diagnosis,
        pod,
        answering=routed and any(map(is_serving, scope.pods(catalog.name))),
        draining=is_draining(job, rollout.others),
        endpoint=(catalog.namespace, pod["metadata"]["name"], PORT) if pod else None,
    )


def is_draining(job: Job, old_pods: list[Obj]) -> bool:
    """Whether a pod that Kubernetes is about to remove still answers."""
    ours_go = job.runs_here or job.scope.get(job.catalog.deployment) is None
    return any(is_ready(pod) and (is_leaving(pod) or (ours_go and is_our_pod(pod))) for pod in old_pods)


def judge_rollout(rollout: Rollout, scope: Scope, now: float) -> Diagnosis | None:
    pod, rejection = rollout.pod, condition_of(rollout.replica_set, "ReplicaFailure")
    if rejection.get("reason") == "FailedCreate" and (pod is None or is_leaving(pod)):
        return Diagnosis(POD_REJECTED, rejection.get("message", ""), rollout.rejected_for(now) > REJECTION_SECONDS)
    if pod is None:
        return Diagnosis(STARTING, "The Deployment has no pod of the wanted version yet.")
    if is_serving(pod):
        return None
    from .pod_faults import diagnose  # Late, since most runs find every pod serving.

    return diagnose(pod, scope.events.get(marks.uid_of(pod), []), now)


def olm_status(job: Job) -> Obj:
    return (job.source or {}).get("status") or {} if job.mode != STANDALONE else {}


def _without_olm_pod(job: Job, rollout: Rollout) -> Diagnosis:
    status, catalog = olm_status(job), job.catalog
    if status.get("reason", INVALID_INTERVAL) != INVALID_INTERVAL:
        words = status.get("message", "")
        if _REFUSED_POD.search(words):
            return Diagnosis(POD_REJECTED, f"OLM reports: {words}", certain=words != job.earlier_olm_message)
        return Diagnosis(OBJECT_MISSING, f"There is no pod of the wanted version. OLM reports {status['reason']}: {words}")
    old = next((pod for pod in rollout.others if not is_our_pod(pod) and not is_leaving(pod)), None)
    if job.written:
        return Diagnosis(STARTING, "OLM has not started a pod of the wanted version; is its catalog operator running?")
    if old is None:
        return Diagnosis(OBJECT_MISSING, "There is no registry pod; is OLM's catalog operator running?")
    name = old["metadata"]["name"]
    if catalog.source_type == CONFIGMAP and OLM_CONTENT_VERSION in labels_of(old):
        noticed = labels_of(job.scope.get(catalog.content)).get(marks.OLM_MANAGED) == "true"
        advice = "" if noticed else " OLM sees edits at once only in a ConfigMap labelled olm.managed=true."
        return Diagnosis(STALE_CONTENT, f"pod {name} loaded an earlier version of {catalog.content}.{advice}")
    return Diagnosis(DRIFTED, f"pod {name} ({', '.join(images(old['spec']))}) is not what the CatalogSource asks for.")


def _unreachable(job: Job, pod: Obj, now: float) -> Diagnosis | None:
    """What keeps clients from a pod that is ready."""
    ref = job.catalog.service
    service, name = job.scope.get(ref), pod["metadata"]["name"]
    if service is None:
        return Diagnosis(OBJECT_MISSING, f"{ref} is missing.", certain=job.runs_here)
    selector = service["spec"].get("selector")
    if not selector or not selector.items() <= labels_of(pod).items():
        return Diagnosis(DRIFTED, f"{ref} does not select pod {name}.", certain=job.runs_here)
    connection = olm_status(job).get("connectionState", {})
    long_ready = seconds_since(condition_of(pod, "Ready").get("lastTransitionTime"), now) > RECONNECT_SECONDS
    long_failing = seconds_since(connection.get("lastConnect"), now) > RECONNECT_SECONDS
    if connection.get("lastObservedState") == "TRANSIENT_FAILURE" and long_ready and long_failing and not job.written:
        advice = "check DNS, NetworkPolicies and proxy settings between them."
        return Diagnosis(NOT_SERVING, f"pod {name} is ready, but OLM cannot reach {connection.get('address')}; {advice}", True)
    return None
