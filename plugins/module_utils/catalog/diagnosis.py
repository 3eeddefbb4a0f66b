"""Why a registry pod does not serve, in the kubelet's or the API server's own words."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone

from ..engine.timestamps import format_time, parse_time

OBJECT_MISSING = "ObjectMissing"
DRIFTED = "Drifted"
STALE_CONTENT = "StaleContent"
POD_REJECTED = "PodRejected"
UNSCHEDULABLE = "Unschedulable"
IMAGE_PULL_FAILED = "ImagePullFailed"
STARTING = "Starting"
CRASH_LOOPING = "CrashLooping"
OUT_OF_MEMORY = "OutOfMemory"
NODE_LOST = "NodeLost"
NOT_SERVING = "NotServing"

AUTOSCALER_SECONDS = 12  # An autoscaler looks for unschedulable pods every 10 s.
PULL_RETRY_SECONDS = 40  # By then the kubelet has tried three times.
LOG_LINES = 10
_WORDS_LIMIT = 1000
_PULL_ERRORS = {"ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable"}
_FINAL_PULL_ERRORS = {"InvalidImageName", "ErrImageNeverPull", "SignatureValidationFailed"}
_FINAL_PULL_WORDS = re.compile(r"not found|manifest unknown|name unknown|unauthorized|denied|no such host|x509", re.IGNORECASE)
_NODE_GONE = {"NodeLost", "NodeShutdown", "Shutdown", "Terminated", "DeletionByTaintManager", "DeletionByPodGC"}
_NODE_COMING = {"TriggeredScaleUp", "Nominated"}


@dataclass(frozen=True)
class Diagnosis:
    """`certain` means that waiting longer is not expected to help. `unread_log` names a container that left no last words."""

    reason: str
    message: str
    certain: bool = False
    unread_log: str = ""


def timestamp(now: float) -> str:
    return format_time(datetime.fromtimestamp(now, timezone.utc))


def seconds_since(moment: str | None, now: float) -> float:
    """0 if there is no such moment, and infinity if it cannot be read."""
    if not moment:
        return 0.0
    then = parse_time(moment)
    return now - then.timestamp() if then else math.inf


def condition(obj: dict, kind: str) -> dict:
    return next((entry for entry in obj.get("status", {}).get("conditions") or [] if entry["type"] == kind), {})


def is_ready(pod: dict) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def is_leaving(pod: dict) -> bool:
    return "deletionTimestamp" in pod["metadata"] or pod.get("status", {}).get("phase") in ("Failed", "Succeeded")


def container_statuses(pod: dict) -> list[dict]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-LOG_LINES:])[-_WORDS_LIMIT:]


def diagnose(pod: dict, events: Sequence[dict], now: float) -> Diagnosis | None:
    """None if `pod` serves. `events` are that pod's, oldest first."""
    if is_ready(pod) and not is_leaving(pod):
        return None
    containers = (_of_container(status, pod, events, now) for status in container_statuses(pod))
    found = _lost(pod, events) or _deleted(pod) or _unscheduled(pod, events, now)
    found = found or next(filter(None, containers), None) or _idle(pod, events)
    return Diagnosis(found.reason, f"pod {pod['metadata']['name']}: {found.message}", found.certain, found.unread_log)


def _latest(events: Sequence[dict], *reasons: str) -> str:
    """The newest of the kubelet's warnings that says more than the name of a state."""
    messages = (event.get("message", "") for event in reversed(events) if not reasons or event.get("reason") in reasons)
    return next((message.strip()[:_WORDS_LIMIT] for message in messages if not re.fullmatch(r"Error: \w+", message)), "")


def _lost(pod: dict, events: Sequence[dict]) -> Diagnosis | None:
    status, disruption = pod.get("status", {}), condition(pod, "DisruptionTarget")
    node = pod["spec"].get("nodeName")
    words = status.get("message") or disruption.get("message") or _latest(events, "NodeNotReady")
    # The node controller clears Ready for a silent node, and leaves the rest of the status as the kubelet last reported it.
    abandoned = condition(pod, "ContainersReady").get("status") == "True" and not is_ready(pod)
    gone = _NODE_GONE & {status.get("reason"), disruption.get("reason") if disruption.get("status") == "True" else None}
    if gone or status.get("phase") == "Unknown" or (abandoned and not pod["spec"].get("readinessGates")):
        return Diagnosis(NODE_LOST, f"node {node} is lost: {words or 'it has stopped reporting'}", certain=True)
    if status.get("phase") == "Failed" and status.get("reason"):
        reason = OUT_OF_MEMORY if status["reason"] == "Evicted" and "memory" in words.lower() else POD_REJECTED
        return Diagnosis(reason, f"{status['reason']} on node {node}: {words}", certain=True)
    return None


def _deleted(pod: dict) -> Diagnosis | None:
    return (
        Diagnosis(STARTING, "it is shutting down and has no replacement yet") if "deletionTimestamp" in pod["metadata"] else None
    )


def _unscheduled(pod: dict, events: Sequence[dict], now: float) -> Diagnosis | None:
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("reason") != "Unschedulable" or scheduled.get("status") != "False":
        return None
    room_is_coming = pod["status"].get("nominatedNodeName") or _latest(events, *_NODE_COMING)
    certain = not room_is_coming and seconds_since(scheduled.get("lastTransitionTime"), now) > AUTOSCALER_SECONDS
    return Diagnosis(UNSCHEDULABLE, scheduled.get("message", "")[:_WORDS_LIMIT], certain)


def _of_container(status: dict, pod: dict, events: Sequence[dict], now: float) -> Diagnosis | None:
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


def _ended(status: dict, pod: dict, events: Sequence[dict]) -> Diagnosis | None:
    state, name = status.get("state", {}), status["name"]
    end = state.get("terminated") or status.get("lastState", {}).get("terminated")
    if not end:
        return None
    finished_its_job = end["exitCode"] == 0 and status in pod["status"].get("initContainerStatuses", [])
    if finished_its_job or (status.get("started") and _latest(events, "Unhealthy").startswith("Readiness")):
        return None
    log = last_lines(end.get("message", ""))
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


def _idle(pod: dict, events: Sequence[dict]) -> Diagnosis:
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
