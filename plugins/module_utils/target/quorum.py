"""Decide whether etcd can spare a member. Pure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from ..kube.errors import Failure
from ..kube.resources import Obj

OVERRIDE = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"
_TRUE_WORDS = ("1", "t", "T", "true", "True", "TRUE")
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
    reason: str
    message: str
    members: tuple[Member, ...] = ()
    checked: bool = True  # False when we lacked the means to put the question to etcd
    alarms: tuple[Alarm, ...] = ()

    @property
    def blocking_alarms(self) -> list[Alarm]:
        """All but NOSPACE, whose remedy is itself a rollout: of a larger quota."""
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
    reason = "ApiUnreachable" if failure.reason == "Unreachable" else failure.reason
    return Verdict(False, reason, f"etcd's health is unknown. {failure.message}", checked=False)


def count_voters(members: tuple[Member, ...], alarms: tuple[Alarm, ...] = ()) -> Verdict:
    """Safe when a quorum is left after any one healthy voter goes away, and no alarm forbids a restart."""
    tally = Verdict(False, "", "", members, alarms=alarms)
    safe = tally.healthy_voters > tally.quorum
    if safe:
        reason, outlook = "FaultTolerant", "one can restart"
    elif tally.healthy_voters == tally.quorum:
        reason, outlook = "NotFaultTolerant", "none can be spared"
    elif tally.healthy_voters:
        # Its read needed a quorum, so some of the others run where we cannot reach them.
        reason, outlook = "NotFaultTolerant", "none can be spared, though etcd has a quorum that we cannot see"
    else:
        reason, outlook = "QuorumLost", "quorum is lost"
    if tally.blocking_alarms and tally.healthy_voters:
        safe, reason, outlook = False, "Alarm", "it has a quorum, but none may restart until the alarm is resolved"
    message = f"{tally.healthy_voters} of {len(tally.voters)} etcd voters are healthy and quorum is {tally.quorum}, so {outlook}."
    if alarms:
        message += f" Alarms: {', '.join(map(str, alarms))}."
    healthy = [member.name for member in tally.voters if member.healthy]
    if healthy:
        message += f" Healthy: {', '.join(healthy)}."
    sick = [f"{member.name} ({member.message})" for member in tally.voters if not member.healthy]
    if sick:
        message += f" Not healthy: {'; '.join(sick)}."
    return replace(tally, safe=safe, reason=reason, message=message)


def allow_exceptions(verdict: Verdict, etcd: Obj | None, infrastructure: Obj | None, *, clusters_own: bool) -> Verdict:
    """Open a closed gate where OpenShift's Etcd and Infrastructure objects say that no spare voter is expected.

    Those objects describe the cluster's own etcd. For any other they count for nothing.
    """
    exception = None if verdict.safe or verdict.blocking_alarms else _exception(verdict, etcd or {}, infrastructure or {})
    if exception is None:
        return verdict
    reason, cause = exception
    if not clusters_own:
        doubt = "openshift-etcd/etcd-endpoints does not show that this is the one"
        return replace(verdict, message=f"{verdict.message} The exception {reason} is for OpenShift's own etcd, and {doubt}.")
    return replace(verdict, safe=True, reason=reason, message=f"The gate is open because {cause}. {verdict.message}")


def _exception(verdict: Verdict, etcd: Obj, infrastructure: Obj) -> tuple[str, str] | None:
    topology = (infrastructure.get("status") or {}).get("controlPlaneTopology")
    override = ((etcd.get("spec") or {}).get("unsupportedConfigOverrides") or {}).get(OVERRIDE)
    if topology == "SingleReplica":
        return "SingleReplica", "the control plane is a single node"
    if topology == "DualReplica" and verdict.reason == "NotFaultTolerant" and len(verdict.voters) == verdict.healthy_voters == 2:
        return "DualReplica", "the control plane has two nodes and both members are healthy"
    if override is True or override in _TRUE_WORDS:
        return "UnsafeOverride", f"Etcd cluster sets {OVERRIDE}"
    # Only a stated 0 counts. An Etcd whose status nobody fills in would otherwise hold the gate open for ever.
    if (etcd.get("status") or {}).get("latestAvailableRevision") == 0:
        return "RevisionZero", "Etcd cluster is at revision 0"
    if etcd and any(member.name == "etcd-bootstrap" for member in verdict.voters):
        return "Bootstrapping", "the member etcd-bootstrap has not left yet"
    return None
