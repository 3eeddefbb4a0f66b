"""Why a registry pod does not serve, in the kubelet's or the API server's own words."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...engine.parallel import attempt
from ...kube.client import Client
from ...kube.errors import Failure
from ...kube.resources import POD, Obj, Ref, is_terminating
from ..clock import seconds_since
from .diagnosis import (
    CRASH_LOOPING,
    IMAGE_PULL_FAILED,
    NODE_LOST,
    NOT_SERVING,
    OUT_OF_MEMORY,
    POD_REJECTED,
    STARTING,
    UNSCHEDULABLE,
    Diagnosis,
)
from .pod_status import condition_of, container_statuses, is_ready, is_serving

AUTOSCALER_SECONDS = 12  # An autoscaler looks for unschedulable pods every 10 s.
PULL_RETRY_SECONDS = 40  # By then the kubelet has tried three times.
LOG_LINES = 10
_WORDS_LIMIT = 1000
_PULL_ERRORS = {"ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable"}
_FINAL_PULL_ERRORS = {"InvalidImageName", "ErrImageNeverPull", "SignatureValidationFailed"}
_FINAL_PULL_WORDS = re.compile(r"not found|manifest unknown|name unknown|unauthorized|denied|no such host|x509", re.IGNORECASE)
_NODE_GONE = {"NodeLost", "NodeShutdown", "Shutdown", "Terminated", "DeletionByTaintManager", "DeletionByPodGC"}
_NODE_COMING = {"TriggeredScaleUp", "Nominated"}


def _last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-LOG_LINES:])[-_WORDS_LIMIT:]


def diagnose(pod: Obj, events: Sequence[Obj], now: float) -> Diagnosis | None:
    """None if `pod` serves. `events` are that pod's, oldest first."""
    if is_serving(pod):
        return None
    containers = (_of_container(status, pod, events, now) for status in container_statuses(pod))
    found = _lost(pod, events) or _deleted(pod) or _unscheduled(pod, events, now)
    found = found or next(filter(None, containers), None) or _idle(pod, events)
    return found._replace(message=f"pod {pod['metadata']['name']}: {found.message}")


def with_log(client: Client, pod: Obj, diagnosis: Diagnosis) -> Diagnosis:
    """Adds the end of the log that the diagnosis calls unread, if it can be had."""
    status = next(status for status in container_statuses(pod) if status["name"] == diagnosis.unread_log)
    query = {"container": status["name"], "tailLines": LOG_LINES, "limitBytes": 16384}
    log = attempt(lambda: client.text(Ref.of(POD, pod), "log", {**query, "previous": "terminated" not in status["state"]}))
    if isinstance(log, Failure) or not log.strip():
        return diagnosis
    return diagnosis._replace(message=f"{diagnosis.message}; last log lines:\n{_last_lines(log)}")


def _latest(events: Sequence[Obj], *reasons: str) -> str:
    """The newest of the kubelet's warnings that says more than the name of a state."""
    messages = (event.get("message", "") for event in reversed(events) if not reasons or event.get("reason") in reasons)
    return next((message.strip()[:_WORDS_LIMIT] for message in messages if not re.fullmatch(r"Error: \w+", message)), "")


def _lost(pod: Obj, events: Sequence[Obj]) -> Diagnosis | None:
    status, disruption = pod.get("status", {}), condition_of(pod, "DisruptionTarget")
    node = pod["spec"].get("nodeName")
    words = status.get("message") or disruption.get("message") or _latest(events, "NodeNotReady")
    # The node controller clears Ready for a silent node, and leaves the rest of the status as the kubelet last reported it.
    abandoned = condition_of(pod, "ContainersReady").get("status") == "True" and not is_ready(pod)
    gone = _NODE_GONE & {status.get("reason"), disruption.get("reason") if disruption.get("status") == "True" else None}
    if gone or status.get("phase") == "Unknown" or (abandoned and not pod["spec"].get("readinessGates")):
        return Diagnosis(NODE_LOST, f"node {node} is lost: {words or 'it has stopped reporting'}", certain=True)
    if status.get("phase") == "Failed" and status.get("reason"):
        reason = OUT_OF_MEMORY if status["reason"] == "Evicted" and "memory" in words.lower() else POD_REJECTED
        return Diagnosis(reason, f"{status['reason']} on node {node}: {words}", certain=True)
    return None


def _deleted(pod: Obj) -> Diagnosis | None:
    return Diagnosis(STARTING, "it is shutting down and has no replacement yet") if is_terminating(pod) else None


def _unscheduled(pod: Obj, events: Sequence[Obj], now: float) -> Diagnosis | None:
    scheduled = condition_of(pod, "PodScheduled")
    if scheduled.get("reason") != "Unschedulable" or scheduled.get("status") != "False":
        return None
    room_is_coming = pod["status"].get("nominatedNodeName") or _latest(events, *_NODE_COMING)
    certain = not room_is_coming and seconds_since(scheduled.get("lastTransitionTime"), now) > AUTOSCALER_SECONDS
    return Diagnosis(UNSCHEDULABLE, scheduled.get("message", "")[:_WORDS_LIMIT], certain)


def _of_container(status: Obj, pod: Obj, events: Sequence[Obj], now: float) -> Diagnosis | None:
    waiting = status.get("state", {}).get("waiting", {})
    state, words = waiting.get("reason"), waiting.get("message", "")[:_WORDS_LIMIT]
    if state in _PULL_ERRORS | _FINAL_PULL_ERRORS:
        # Before Kubernetes 1.32 a back-off does not repeat its cause.
        words = (state == "ImagePullBackOff" and _latest(events, "Failed")) or words
        retried = seconds_since(pod["status"].get("startTime"), now) > PULL_RETRY_SECONDS and "QPS exceeded" not in words
        certain = state in _FINAL_PULL_ERRORS or bool(_FINAL_PULL_WORDS.search(words)) or retried
        return Diagnosis(IMAGE_PULL_FAILED, f"{state}: {words}", certain)
    if state in ("CreateContainerConfigError", "CreateContainerError"):
        busy = "deadline exceeded" in words or "is reserved" in words or "timed out" in words
        return Diagnosis(POD_REJECTED, f"{state}: {words}", certain=not busy)
    return _ended(status, pod, events)


def _ended(status: Obj, pod: Obj, events: Sequence[Obj]) -> Diagnosis | None:
    state, name = status.get("state", {}), status["name"]
    end = state.get("terminated") or status.get("lastState", {}).get("terminated")
    if not end:
        return None
    finished_its_job = end["exitCode"] == 0 and status in pod["status"].get("initContainerStatuses", [])
    if finished_its_job or (status.get("started") and _latest(events, "Unhealthy").startswith("Readiness")):
        return None
    log = _last_lines(end.get("message", ""))
    tail, unread = (f"; last log lines:\n{log}", "") if log else ("", name)
    if end.get("reason") == "OOMKilled":
        limits = [c.get("resources", {}).get("limits", {}).get("memory") for c in pod["spec"]["containers"] if c["name"] == name]
        limit = f" at its limit of {limits[0]}" if any(limits) else ""
        return Diagnosis(OUT_OF_MEMORY, f"container {name} was OOMKilled{limit}{tail}", "running" not in state, unread)
    if "probe" in _latest(events, "Killing"):
        return Diagnosis(NOT_SERVING, f"{_latest(events, 'Killing')}: {_latest(events, 'Unhealthy')}{tail}", True, unread)
    # One exit may be an accident, and the kubelet retries it at once.
    exits = status.get("restartCount", 0) + ("running" not in state)
    certain = exits >= 2 or pod["status"].get("phase") == "Failed"
    return Diagnosis(CRASH_LOOPING, f"container {name} exited with code {end['exitCode']}{tail}", certain, unread)


def _idle(pod: Obj, events: Sequence[Obj]) -> Diagnosis:
    """Nothing has failed outright: the pod is on its way, or runs and fails its probe."""
    statuses = pod.get("status", {}).get("containerStatuses", [])
    probe = _latest(events, "Unhealthy")
    if "NOT_SERVING" in probe or (
        any(status.get("started") for status in statuses) and probe.startswith(("Readiness", "Liveness"))
    ):
        return Diagnosis(NOT_SERVING, probe)
    if any("running" in status.get("state", {}) for status in statuses):
        return Diagnosis(STARTING, f"the server runs but does not answer yet{': ' if probe else ''}{probe}")
    if not pod["spec"].get("nodeName"):
        return Diagnosis(STARTING, "it waits for the scheduler")
    return Diagnosis(STARTING, _latest(events) or "its containers are being created")
