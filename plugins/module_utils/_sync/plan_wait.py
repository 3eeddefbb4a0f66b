"""Decides when the wait for a wave's workloads is over, and which consumers are stuck. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .._engine.change import Plan
from .._engine.names import first_few
from .._engine.pods import Diagnosis, seconds_since
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref
from .readiness import diagnose_pod, needs_settling, unfinished

# How long a workload without a probe must stay ready. The kubelet notices an exit within about a second.
SETTLE_SECONDS = 3.0
_LOOK_SECONDS = 0.1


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
    """It is final once nothing is `waiting`."""

    ready_since: Mapping[Ref, float] = field(default_factory=dict)
    waiting: Collection[Ref] = ()  # A workload that has passed stays so, or autoscaling could fail a wave.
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
            if not needs_settling(workload) or now - ready_since[ref] >= SETTLE_SECONDS:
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
    whole = unfinished(ref, workload)
    of_pod = diagnose_pod(*one, now) if whole and isinstance(one := seen.suspects.get(ref), Suspect) else None
    return of_pod._replace(final=of_pod.final or whole.final) if whole and of_pod else whole
