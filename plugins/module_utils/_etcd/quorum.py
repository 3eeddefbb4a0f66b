"""Decides whether etcd can spare a member. Pure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj

_MEMBER_FIELDS = ("id", "name", "learner", "healthy", "endpoint", "message")


@dataclass(frozen=True)
class Member:
    id: str  # hexadecimal, as etcdctl prints it
    name: str
    learner: bool
    healthy: bool
    endpoint: str = ""
    message: str = ""  # why it is not healthy
    client_urls: tuple[str, ...] = ()  # as it advertises them; not in results


class Alarm(NamedTuple):
    member: str  # Its name, or its id if it has left the cluster.
    alarm: str

    def __str__(self) -> str:
        return f"{self.alarm} on {self.member}"


@dataclass(frozen=True)
class Verdict:
    safe: bool
    reason: Reason
    message: str
    members: tuple[Member, ...] = ()
    checked: bool = True  # False if we lacked the addresses, certificates or rights to ask.
    alarms: tuple[Alarm, ...] = ()
    failure: Failure | None = None  # What kept us from asking.
    cluster_minor: int | None = None  # 5 once every member has run etcd 3.5. Only a rollout asks for it.

    @property
    def blocking_alarms(self) -> list[Alarm]:
        """All but NOSPACE. Its remedy is a larger quota, and that needs a restart."""
        return [alarm for alarm in self.alarms if alarm.alarm != "NOSPACE"]

    @property
    def warnings(self) -> list[str]:
        full = ", ".join(alarm.member for alarm in self.alarms if alarm.alarm == "NOSPACE")
        remedy = "Raise its quota, or compact and defragment it; then disarm the alarm."
        return [f"etcd has the alarm NOSPACE on {full}, and refuses writes. {remedy}"] if full else []

    @property
    def voters(self) -> list[Member]:
        return [member for member in self.members if not member.learner]

    @property
    def healthy_voters(self) -> int:
        return sum(member.healthy for member in self.voters)

    @property
    def quorum(self) -> int:
        return len(self.voters) // 2 + 1 if self.voters else 0

    def as_result(self) -> Obj:
        return {
            "safe": self.safe,
            "checked": self.checked,
            "reason": self.reason,
            "message": self.message,
            "voters": len(self.voters),
            "healthy_voters": self.healthy_voters,
            "quorum": self.quorum,
            "unhealthy_voters": [member.name for member in self.voters if not member.healthy],
            "alarms": [alarm._asdict() for alarm in self.alarms],
            "members": [{key: getattr(member, key) for key in _MEMBER_FIELDS} for member in self.members],
        }


def not_checked(failure: Failure) -> Verdict:
    reason = Reason.API_UNREACHABLE if failure.reason == Reason.UNREACHABLE else failure.reason
    return Verdict(
        False, reason, f"etcd's health is unknown. {failure.message}", checked=False, failure=failure
    )


def not_asked(reason: Reason, message: str) -> Obj:
    """The result's `quorum` for a run that had no question for etcd."""
    return {**Verdict(False, reason, message, checked=False).as_result(), "safe": None}


def count_voters(members: tuple[Member, ...], alarms: tuple[Alarm, ...] = ()) -> Verdict:
    """Safe when a quorum is left after any one healthy voter goes away, and no alarm forbids a restart."""
    tally = Verdict(False, Reason.NOT_CHECKED, "", members, alarms=alarms)
    safe = tally.healthy_voters > tally.quorum
    if safe:
        reason, outlook = Reason.FAULT_TOLERANT, "one can restart"
    elif tally.healthy_voters == tally.quorum:
        reason, outlook = Reason.NOT_FAULT_TOLERANT, "none can be spared"
    elif tally.healthy_voters:
        # Its read needed a quorum, so some of the others run where we cannot reach them.
        reason, outlook = (
            Reason.NOT_FAULT_TOLERANT,
            "none can be spared, though etcd has a quorum that we cannot see",
        )
    else:
        reason, outlook = Reason.QUORUM_LOST, "quorum is lost"
    if tally.blocking_alarms and tally.healthy_voters:
        safe, reason = False, Reason.ALARM
        outlook = "it has a quorum, but none may restart until the alarm is resolved"
    message = (
        f"{tally.healthy_voters} of {len(tally.voters)} etcd voters are healthy "
        f"and quorum is {tally.quorum}, so {outlook}."
    )
    if alarms:
        message += f" Alarms: {', '.join(map(str, alarms))}."
    healthy = [member.name for member in tally.voters if member.healthy]
    if healthy:
        message += f" Healthy: {', '.join(healthy)}."
    unhealthy = [f"{member.name} ({member.message})" for member in tally.voters if not member.healthy]
    if unhealthy:
        message += f" Not healthy: {'; '.join(unhealthy)}."
    return replace(tally, safe=safe, reason=reason, message=message)
