"""Decides when the wait for a wave's workloads is over, and which consumers are stuck. Pure."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .._engine.change import Plan
from .._engine.names import first_few
from .._engine.pods import Diagnosis, container_statuses, diagnose, is_leaving, is_ready, seconds_since
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, annotations_of
from .consumers import template_of, unfinished
from .metadata import RESTARTED_FOR

# How long a workload without a probe must stay ready. The kubelet notices an exit within about a second.
SETTLE_SECONDS = 3.0
_LOOK_SECONDS = 0.1
_PROBE_FAILURE = re.compile(r"\w+ probe (failed|errored)(: HTTP probe failed with statuscode: \d+)?")


class Suspect(NamedTuple):
    """A new pod that is not ready."""

    pod: Obj
    events: Sequence[Obj]


class Workloads(NamedTuple):
    objects: Mapping[Ref, Obj | Failure]  # One that has been deleted is missing.
    suspects: Mapping[Ref, Suspect | Failure]
    timed_out: bool = False


@dataclass(frozen=True)
class Verdict(Plan):
    """The state of a wait after one look at its workloads. It is final once nothing is `waiting`."""

    ready_since: Mapping[Ref, float] = field(default_factory=dict)
    # A workload that has been ready never returns to this list, or scaling it up could fail the wave.
    waiting: Collection[Ref] = ()
    faults: Mapping[Ref, Diagnosis] = field(default_factory=dict)
    unread: Failure | None = None  # The time ran out while nothing was known to be wrong.


def plan_wait(earlier: Verdict, seen: Workloads, timeout: int, now: float) -> Verdict:
    ready_since: dict[Ref, float] = {}
    faults: dict[Ref, Diagnosis] = {}
    waiting, unread = [], None
    for ref in earlier.waiting:
        workload = seen.objects.get(ref)
        if isinstance(workload, Failure):
            unread = workload
        elif workload is None:
            continue
        elif fault := _fault(ref, workload, seen, now):
            faults[ref] = fault
        else:
            ready_since[ref] = earlier.ready_since.get(ref, now)
            if not _needs_settling(workload) or now - ready_since[ref] >= SETTLE_SECONDS:
                continue
        waiting.append(ref)
    if final := {ref: fault for ref, fault in faults.items() if fault.final}:
        return Verdict(faults=final)
    if seen.timed_out and (faults or unread):
        late = {
            ref: fault._replace(message=f"not ready after {timeout} s: {fault.message}")
            for ref, fault in faults.items()
        }
        return Verdict(faults=late, unread=None if late else unread)
    if not waiting:
        return Verdict()
    what = f"waiting for {first_few(waiting, shown=2)}"
    return Verdict(again_at=now + _LOOK_SECONDS, waiting_for=what, ready_since=ready_since, waiting=waiting)


def stuck_consumers(seen: Workloads, timeout: int, now: float) -> Iterator[tuple[Ref, Diagnosis]]:
    """Of workloads that we have restarted, those that waiting will not help, or that have had their time."""
    for ref, workload in seen.objects.items():
        if isinstance(workload, dict) and (fault := _fault(ref, workload, seen, now)):
            pod = one.pod if isinstance(one := seen.suspects.get(ref), Suspect) else {}
            overdue = seconds_since(pod.get("metadata", {}).get("creationTimestamp"), now) > timeout
            if fault.final or overdue or fault.reason in (Reason.CRASH_LOOPING, Reason.POD_REJECTED):
                yield ref, fault


def _fault(ref: Ref, workload: Obj, seen: Workloads, now: float) -> Diagnosis | None:
    """A pod's fault says more than the workload's counts, so it is preferred."""
    of_workload, found = unfinished(ref, workload), seen.suspects.get(ref)
    if of_workload and isinstance(found, Suspect) and (of_pod := diagnose_pod(*found, now)):
        return of_pod._replace(final=of_pod.final or of_workload.final)
    return of_workload


def _needs_settling(workload: Obj) -> bool:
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
    """Leaves out what the application printed, because that may quote the secret value that it rejects."""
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
