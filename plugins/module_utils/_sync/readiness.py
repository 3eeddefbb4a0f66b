"""Whether a workload has finished rolling, and why not. Pure."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._engine.pods import Diagnosis, condition_of, container_statuses, diagnose, is_leaving, is_ready
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, annotations_of
from .consumers import (
    ARGO_ROLLOUT,
    DAEMON_SET,
    DEPLOYMENT_CONFIG,
    WORKLOAD_GENERATION,
    obstacle,
    partition_of,
    template_of,
)
from .metadata import RESTARTED_FOR

_PROBE_FAILURE = re.compile(r"\w+ probe (failed|errored)(: HTTP probe failed with statuscode: \d+)?")


def unfinished(ref: Ref, workload: Obj) -> Diagnosis | None:
    """None once the pods that its strategy replaces are new and available, as in kubectl rollout status."""
    spec, status = workload["spec"], workload.get("status") or {}
    # Argo Rollouts stores the number as text.
    if str(status.get("observedGeneration")) != str(workload["metadata"].get("generation")):
        return Diagnosis(Reason.STARTING, "its controller has not seen the change yet")
    # A change of the Deployment in its workloadRef leaves a Rollout's own generation as it is.
    referenced = workload.get(WORKLOAD_GENERATION)
    if referenced and str(status.get("workloadObservedGeneration")) != str(referenced):
        return Diagnosis(Reason.STARTING, "its controller has not seen the change of its Deployment yet")
    if ref.resource == DAEMON_SET:
        names = ("updatedNumberScheduled", "numberAvailable", "currentNumberScheduled")
        wanted = status.get("desiredNumberScheduled", 0)
    else:
        names, wanted = ("updatedReplicas", "availableReplicas", "replicas"), spec.get("replicas", 1)
    updated, available, total = (status.get(name, 0) for name in names)
    kept = max(total, wanted) if obstacle(ref, workload).keeps_all else partition_of(workload)
    done = updated + kept >= max(total, wanted) and available >= wanted
    counts = f"{updated} of {wanted} pods are updated, and {available} are available"
    if ref.resource == ARGO_ROLLOUT and status.get("phase") and not kept:
        # A healthy blue-green Rollout keeps its old pods for a while.
        done = status["phase"] == "Healthy"
        counts = f"it is {status['phase']}: {str(status.get('message') or counts)[:300]}"
    progress = condition_of(workload, "Progressing")
    if ref.resource == DEPLOYMENT_CONFIG and progress and not kept:
        done = done and progress.get("reason") == "NewReplicationControllerAvailable"
    if done:
        return None
    if status.get("phase") == "Degraded" or progress.get("reason") == "ProgressDeadlineExceeded":
        return Diagnosis(Reason.NOT_SERVING, f"its controller has given up; {counts}", final=True)
    if (refusal := condition_of(workload, "ReplicaFailure")).get("status") == "True":
        return Diagnosis(
            Reason.POD_REJECTED, f"its pods cannot be created: {refusal.get('message', '')[:500]}"
        )
    return Diagnosis(Reason.STARTING, counts)


def needs_settling(workload: Obj) -> bool:
    """Without a probe a container counts as ready once it starts, even if it exits a moment later."""
    containers = template_of(workload)["spec"].get("containers") or []
    probed = all("readinessProbe" in one or "startupProbe" in one for one in containers)
    return not (probed or workload["spec"].get("minReadySeconds"))


def suspect(workload: Obj, pods: Sequence[Obj]) -> Obj | None:
    """Of the pods that the last restart made and that are not ready, the one that has restarted most."""
    token = annotations_of(template_of(workload)).get(RESTARTED_FOR)
    new = (pod for pod in pods if annotations_of(pod).get(RESTARTED_FOR) == token)
    return max(
        (pod for pod in new if not (is_ready(pod) or is_leaving(pod))),
        key=lambda pod: sum(status.get("restartCount", 0) for status in container_statuses(pod)),
        default=None,
    )


def diagnose_pod(pod: Obj, events: Sequence[Obj], now: float) -> Diagnosis | None:
    """The kubelet's words without the application's, which may quote the very value that it rejects."""
    status = {
        key: [_without_output(one) for one in value] if key.endswith("ontainerStatuses") else value
        for key, value in (pod.get("status") or {}).items()
    }
    found = diagnose({**pod, "status": status}, [_without_probe_output(event) for event in events], now)
    if found and found.reason == Reason.NODE_LOST:
        return found._replace(final=False)  # The pod is replaced on another node.
    waiting = [one.get("state", {}).get("waiting", {}).get("reason") for one in container_statuses(pod)]
    if found and "CrashLoopBackOff" in waiting:
        return found._replace(message=f"{found.message} (CrashLoopBackOff)")
    return found


def _without_output(container: Obj) -> Obj:
    def without_message(name: str, state: Obj) -> Obj:
        # The container runtime quotes an environment variable that it refuses.
        quoting = name == "terminated" or state.get("reason") == "CreateContainerError"
        return {**state, "message": ""} if quoting else state

    states = {
        part: {name: without_message(name, state) for name, state in container.get(part, {}).items()}
        for part in ("state", "lastState")
    }
    return {**container, **states}


def _without_probe_output(event: Obj) -> Obj:
    message = event.get("message", "")
    if probe := _PROBE_FAILURE.match(message):
        return {**event, "message": probe[0]}
    quoting = event.get("reason") in ("FailedPostStartHook", "ProbeWarning") or message.startswith("Error: ")
    return {**event, "message": event.get("reason", "")} if quoting else event
