"""What a pod's status says, and why a pod is not ready, in the kubelet's or the API server's words. Pure."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from .._kube.reasons import Reason
from .._kube.resources import Obj, is_terminating
from .conditions import stored_conditions
from .times import parse_time

AUTOSCALER_SECONDS = 12  # An autoscaler looks for unschedulable pods every 10 s.
PULL_RETRY_SECONDS = 40  # By then the kubelet has tried three times.
LOG_LINES = 10
_MAX_MESSAGE = 1000
_PULL_ERRORS = {"ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable"}
_FINAL_PULL_ERRORS = {"InvalidImageName", "ErrImageNeverPull", "SignatureValidationFailed"}
_FINAL_PULL_MESSAGES = re.compile(
    r"not found|manifest unknown|name unknown|unauthorized|denied|no such host|x509", re.IGNORECASE
)
_NODE_GONE = {
    "NodeLost",
    "NodeShutdown",
    "Shutdown",
    "Terminated",
    "DeletionByTaintManager",
    "DeletionByPodGC",
}
_NODE_COMING = {"TriggeredScaleUp", "Nominated"}


class Diagnosis(NamedTuple):
    reason: Reason
    message: str
    final: bool = False  # Waiting longer is not expected to help.
    unread_log: str = ""  # A container that exited without a termination message, so only its log says why.

    @property
    def is_starting(self) -> bool:
        """Nothing has failed, and waiting may help."""
        return self.reason == Reason.STARTING and not self.final


def seconds_since(timestamp: str | None, now: float) -> float:
    """0 if there is no timestamp, and infinity if it cannot be read."""
    if not timestamp:
        return 0.0
    then = parse_time(timestamp)
    return now - then.timestamp() if then else math.inf


def condition_of(obj: Obj | None, type_: str) -> Obj:
    return next((entry for entry in stored_conditions(obj) if entry["type"] == type_), {})


def is_ready(pod: Obj) -> bool:
    return condition_of(pod, "Ready").get("status") == "True"


def is_leaving(pod: Obj) -> bool:
    return is_terminating(pod) or pod.get("status", {}).get("phase") in ("Failed", "Succeeded")


def is_serving(pod: Obj) -> bool:
    return is_ready(pod) and not is_leaving(pod)


def containers_of(pod_spec: Obj) -> list[Obj]:
    return [*pod_spec.get("initContainers", []), *pod_spec["containers"]]


def container_statuses(pod: Obj) -> list[Obj]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def oldest_first(events: Sequence[Obj]) -> list[Obj]:
    return sorted(events, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")


def _last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-LOG_LINES:])[-_MAX_MESSAGE:]


def diagnose(pod: Obj, events: Sequence[Obj], now: float) -> Diagnosis | None:
    """None if `pod` serves. `events` are that pod's, oldest first."""
    if is_serving(pod):
        return None
    containers = (_container_fault(status, pod, events, now) for status in container_statuses(pod))
    found = _node_fault(pod, events) or _deleted(pod) or _unscheduled(pod, events, now)
    found = found or next(filter(None, containers), None) or _not_ready(pod, events)
    return found._replace(message=f"pod {pod['metadata']['name']}: {found.message}")


def log_query(pod: Obj, container: str) -> Obj:
    """The query for the end of the log of the container's last run that has ended."""
    state = next(status["state"] for status in container_statuses(pod) if status["name"] == container)
    previous = "terminated" not in state
    return {"container": container, "tailLines": LOG_LINES, "limitBytes": 16384, "previous": previous}


def with_log(diagnosis: Diagnosis, log: str) -> Diagnosis:
    if not (diagnosis.unread_log and log.strip()):
        return diagnosis
    return diagnosis._replace(message=f"{diagnosis.message}; last log lines:\n{_last_lines(log)}")


def latest_event(events: Sequence[Obj], *reasons: str) -> str:
    """The message of the newest event with one of these reasons. A bare "Error: ErrImagePull" is skipped."""
    messages = (
        event.get("message", "")
        for event in reversed(events)
        if not reasons or event.get("reason") in reasons
    )
    return next(
        (message.strip()[:_MAX_MESSAGE] for message in messages if not re.fullmatch(r"Error: \w+", message)),
        "",
    )


def _node_fault(pod: Obj, events: Sequence[Obj]) -> Diagnosis | None:
    status, disruption = pod.get("status", {}), condition_of(pod, "DisruptionTarget")
    node = pod["spec"].get("nodeName")
    words = status.get("message") or disruption.get("message") or latest_event(events, "NodeNotReady")
    # When a node stops reporting, the node controller clears Ready and leaves ContainersReady as it was.
    abandoned = condition_of(pod, "ContainersReady").get("status") == "True" and not is_ready(pod)
    gone = _NODE_GONE & {
        status.get("reason"),
        disruption.get("reason") if disruption.get("status") == "True" else None,
    }
    if gone or status.get("phase") == "Unknown" or (abandoned and not pod["spec"].get("readinessGates")):
        return Diagnosis(
            Reason.NODE_LOST, f"node {node} is lost: {words or 'it has stopped reporting'}", final=True
        )
    if status.get("phase") == "Failed" and status.get("reason"):
        reason = (
            Reason.OUT_OF_MEMORY
            if status["reason"] == "Evicted" and "memory" in words.lower()
            else Reason.POD_REJECTED
        )
        return Diagnosis(reason, f"{status['reason']} on node {node}: {words}", final=True)
    return None


def _deleted(pod: Obj) -> Diagnosis | None:
    return (
        Diagnosis(Reason.STARTING, "it is shutting down and has no replacement yet")
        if is_terminating(pod)
        else None
    )


def _unscheduled(pod: Obj, events: Sequence[Obj], now: float) -> Diagnosis | None:
    scheduled = condition_of(pod, "PodScheduled")
    if scheduled.get("reason") != "Unschedulable" or scheduled.get("status") != "False":
        return None
    room_is_coming = pod["status"].get("nominatedNodeName") or latest_event(events, *_NODE_COMING)
    final = (
        not room_is_coming and seconds_since(scheduled.get("lastTransitionTime"), now) > AUTOSCALER_SECONDS
    )
    return Diagnosis(Reason.UNSCHEDULABLE, scheduled.get("message", "")[:_MAX_MESSAGE], final)


def _container_fault(status: Obj, pod: Obj, events: Sequence[Obj], now: float) -> Diagnosis | None:
    waiting = status.get("state", {}).get("waiting", {})
    state, words = waiting.get("reason"), waiting.get("message", "")[:_MAX_MESSAGE]
    if state in _PULL_ERRORS | _FINAL_PULL_ERRORS:
        # Before Kubernetes 1.32 a back-off does not repeat its cause.
        words = (state == "ImagePullBackOff" and latest_event(events, "Failed")) or words
        retried = (
            seconds_since(pod["status"].get("startTime"), now) > PULL_RETRY_SECONDS
            and "QPS exceeded" not in words
        )
        final = state in _FINAL_PULL_ERRORS or bool(_FINAL_PULL_MESSAGES.search(words)) or retried
        return Diagnosis(Reason.IMAGE_PULL_FAILED, f"{state}: {words}", final)
    if state in ("CreateContainerConfigError", "CreateContainerError"):
        busy = "deadline exceeded" in words or "is reserved" in words or "timed out" in words
        return Diagnosis(Reason.POD_REJECTED, f"{state}: {words}", final=not busy)
    return _exit_fault(status, pod, events)


def _exit_fault(status: Obj, pod: Obj, events: Sequence[Obj]) -> Diagnosis | None:
    state, name = status.get("state", {}), status["name"]
    end = state.get("terminated") or status.get("lastState", {}).get("terminated")
    if not end:
        return None
    finished_its_job = end["exitCode"] == 0 and status in pod["status"].get("initContainerStatuses", [])
    if finished_its_job or (
        status.get("started") and latest_event(events, "Unhealthy").startswith("Readiness")
    ):
        return None
    log = _last_lines(end.get("message", ""))
    tail, unread = (f"; last log lines:\n{log}", "") if log else ("", name)
    if end.get("reason") == "OOMKilled":
        limits = [
            c.get("resources", {}).get("limits", {}).get("memory")
            for c in containers_of(pod["spec"])
            if c["name"] == name
        ]
        limit = f" at its limit of {limits[0]}" if any(limits) else ""
        return Diagnosis(
            Reason.OUT_OF_MEMORY,
            f"container {name} was OOMKilled{limit}{tail}",
            "running" not in state,
            unread,
        )
    if "probe" in latest_event(events, "Killing"):
        return Diagnosis(
            Reason.NOT_SERVING,
            f"{latest_event(events, 'Killing')}: {latest_event(events, 'Unhealthy')}{tail}",
            True,
            unread,
        )
    # One exit may be an accident, and the kubelet restarts the container at once.
    exits = status.get("restartCount", 0) + ("running" not in state)
    final = exits >= 2 or pod["status"].get("phase") == "Failed"
    return Diagnosis(
        Reason.CRASH_LOOPING, f"container {name} exited with code {end['exitCode']}{tail}", final, unread
    )


def _not_ready(pod: Obj, events: Sequence[Obj]) -> Diagnosis:
    """For a pod without a failed container: it is starting, or it runs and fails its probe."""
    statuses = pod.get("status", {}).get("containerStatuses", [])
    probe = latest_event(events, "Unhealthy")
    if "NOT_SERVING" in probe or (
        any(status.get("started") for status in statuses) and probe.startswith(("Readiness", "Liveness"))
    ):
        return Diagnosis(Reason.NOT_SERVING, probe)
    if any("running" in status.get("state", {}) for status in statuses):
        return Diagnosis(
            Reason.STARTING, f"the server runs but does not answer yet{': ' if probe else ''}{probe}"
        )
    if not pod["spec"].get("nodeName"):
        return Diagnosis(Reason.STARTING, "it waits for the scheduler")
    return Diagnosis(Reason.STARTING, latest_event(events) or "its containers are being created")
