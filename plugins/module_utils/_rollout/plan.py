"""Decides whether one node may get a revision, and whether its new pod is in service. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from .._engine.change import FAILED, UNCHANGED, UPDATED, Change, Plan, decide
from .._etcd.quorum import Member, Verdict, count_voters
from .._etcd.revisions import USED_BY, revision_of, users_of
from .._kube.errors import Failure, InvalidInput
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, Obj, Ref, is_terminating
from .manifest import data_location, etcd_minor, etcd_setting, is_same_pod, mirror_ref, pod_in
from .metadata import installation_of
from .spec import ROLE, Play, Spec

POLL_SECONDS = 0.25
# The states in which the kubelet has given up on a container, or is only retrying.
_STUCK = {
    "CrashLoopBackOff": Reason.CRASH_LOOPING,
    "RunContainerError": Reason.CRASH_LOOPING,
    "ImagePullBackOff": Reason.IMAGE_PULL_FAILED,
    "InvalidImageName": Reason.IMAGE_PULL_FAILED,
    "ErrImageNeverPull": Reason.IMAGE_PULL_FAILED,
    "CreateContainerConfigError": Reason.POD_REJECTED,
}


@dataclass(frozen=True)
class NodeFile:
    """The manifest on the node."""

    text: str | None  # None if there is no file.
    digest: str
    # Set until the manifest has been seen in service: the one to go back to. Empty if there was none.
    kept: str | None = None

    @cached_property
    def pod(self) -> Obj | None:
        return pod_in(self.text)


@dataclass(frozen=True)
class Snapshot:
    revisions: Mapping[int, Obj]
    wanted: Obj  # The pod, as this node is to run it.
    file: NodeFile
    mirror_pod: Obj | None
    verdict: Verdict

    @property
    def is_installed(self) -> bool:
        return is_same_pod(self.file.pod, self.wanted)


class Problem(NamedTuple):
    """Why a pod is not in service."""

    reason: Reason
    message: str
    final: bool = False  # Waiting will not help.
    container: str = ""  # The one whose log explains it.
    unseen: bool = False  # The API server does not show this pod, so only the node knows how it is doing.


def choose_revision(spec: Spec, play: Play, revisions: Mapping[int, Obj]) -> Obj:
    if not revisions:
        advice = "Set target_config_revisions above 0, and run reconcile.kube.site first."
        raise Failure(Reason.SOURCE_MISSING, f"{spec.configmap} has no revision. {advice}")
    number = max(revisions) if spec.revision is None else spec.revision
    if number not in revisions:
        kept = ", ".join(map(str, sorted(revisions)))
        raise InvalidInput(f"{ROLE}_revision", f"{spec.configmap} has no revision {number}; it has {kept}.")
    if play.checked_revision not in (0, number):
        raise Failure(Reason.CONTENDED, f"Revision {number} appeared during this run; run again.")
    return revisions[number]


def check_node(spec: Spec, snapshot: Snapshot) -> Member:
    """Returns the node's member. Refuses what would be wrong at any time, whatever the gate says."""
    installed, mirror = snapshot.file.pod, mirror_ref(snapshot.wanted, spec.node_name)
    if installed and (other := mirror_ref(installed, spec.node_name)) != mirror:
        message = f"{spec.dest} defines {other}, and the revision {mirror}. Check {ROLE}_dest."
        raise Failure(Reason.CONFLICT, message)
    member = _find_member(spec, snapshot)
    if member.healthy and snapshot.file.text is None:
        raise InvalidInput(f"{ROLE}_dest", f"{spec.dest} does not exist, yet the member {member.name} runs.")
    if member.healthy and snapshot.mirror_pod is None and snapshot.file.kept is None:
        cause = f"there is no {mirror}, so a restart could not be followed. Check the name, and the kubelet."
        raise InvalidInput(f"{ROLE}_node_name", cause)
    if not snapshot.is_installed and (cause := version_conflict(snapshot.wanted, snapshot.verdict)):
        raise Failure(Reason.REFUSED, f"Revision {revision_of(snapshot.wanted)} {cause}")
    # Without its data a member may start a new, empty cluster, which the node's API server would then use.
    before, after = data_location(installed), data_location(snapshot.wanted)
    if member.healthy and before and after and before != after:
        message = (
            f"Revision {revision_of(snapshot.wanted)} would start {member.name} without its data: it uses "
            f"{after}, and the data is in {before}. Correct --data-dir or the volume. To move the data, "
            "stop the member first."
        )
        raise Failure(Reason.REFUSED, message)
    return member


def _find_member(spec: Spec, snapshot: Snapshot) -> Member:
    """Goes by what the node runs. Per-node values that were mixed up must not pass it off as another."""
    if not snapshot.verdict.members:
        raise Failure(Reason.QUORUM_UNSAFE, snapshot.verdict.message)

    def named_in(pod: Obj | None) -> Member | None:
        name, urls = etcd_setting(pod, "name"), etcd_setting(pod, "advertise-client-urls").split(",")
        by_url = [one for one in snapshot.verdict.members if set(urls) & set(one.client_urls)]
        by_name = [one for one in snapshot.verdict.members if one.name == name]
        return by_url[0] if len(by_url) == 1 else next(iter(by_name), None)

    after_node = next((one for one in snapshot.verdict.members if one.name == spec.node_name), None)
    wanted = named_in(snapshot.wanted)
    member = named_in(snapshot.file.pod) or named_in(snapshot.mirror_pod) or after_node or wanted
    if member is None:
        names = ", ".join(one.name for one in snapshot.verdict.members)
        cause = f"neither {spec.node_name} nor the manifest's --name is a member of this etcd ({names})."
        raise InvalidInput(f"{ROLE}_node_name", cause)
    if wanted not in (None, member):
        cause = f"they give the node of the member {member.name} the name or address of another member."
        raise InvalidInput(f"{ROLE}_variables", cause)
    return member


def version_conflict(pod: Obj | None, verdict: Verdict) -> str:
    """Why the pod's etcd could not join the cluster; empty if it could, or if we cannot tell."""
    minor, cluster = etcd_minor(pod), verdict.cluster_minor
    if minor is None or cluster is None or cluster <= minor <= cluster + 1:
        return ""
    if minor < cluster:
        return f"runs etcd 3.{minor}, which cannot join: the cluster has moved to 3.{cluster}."
    return f"runs etcd 3.{minor}, and the cluster is at 3.{cluster}. Upgrade one minor version at a time."


def check_gate(member: Member, verdict: Verdict) -> None:
    """A member that is down may restart while the others have a quorum, since that costs no voter."""
    costs_no_voter = not member.healthy and verdict.healthy_voters >= verdict.quorum
    if not verdict.safe and not (costs_no_voter and verdict.reason == Reason.NOT_FAULT_TOLERANT):
        raise Failure(Reason.QUORUM_UNSAFE, f"The member {member.name} was not restarted. {verdict.message}")


def after_replacing(names: Set[str], verdict: Verdict) -> Verdict:
    """For check mode: the verdict once the members on the earlier nodes are in service."""
    if verdict.reason != Reason.NOT_FAULT_TOLERANT:
        return verdict
    members = tuple(replace(one, healthy=one.healthy or one.name in names) for one in verdict.members)
    return count_voters(members, verdict.alarms)


def pod_problem(mirror_pod: Obj | Failure | None, installed: Obj | None) -> Problem | None:
    """None if the mirror pod is that of the `installed` manifest, and is ready."""
    if isinstance(mirror_pod, Failure):
        return Problem(mirror_pod.reason, mirror_pod.message.rstrip("."), unseen=True)
    if (
        not mirror_pod
        or is_terminating(mirror_pod)
        or installation_of(mirror_pod) != installation_of(installed)
    ):
        advice = "check the kubelet, and that no other file in the folder defines the same pod"
        return Problem(Reason.STARTING, f"the kubelet has not reported its pod; {advice}", unseen=True)
    status = mirror_pod.get("status") or {}
    if status.get("phase") == "Failed":
        return Problem(Reason.POD_REJECTED, f"its pod failed: {status.get('message', '')}", final=True)
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    for container in containers:
        name, waiting = container["name"], container["state"].get("waiting", {})
        ended = container["state"].get("terminated", {})
        # One exit is forgiven, since the old process may still have held a port.
        if ended.get("exitCode") and container["restartCount"]:
            message = f"its container {name} keeps exiting with code {ended['exitCode']}"
            return Problem(Reason.CRASH_LOOPING, message, final=True, container=name)
        if reason := _STUCK.get(waiting.get("reason", "")):
            return Problem(
                reason, f"its container {name} is in {waiting['reason']}", final=True, container=name
            )
    if any(one["type"] == "Ready" and one["status"] == "True" for one in status.get("conditions", ())):
        return None
    unready = next((container["name"] for container in containers if not container["ready"]), "")
    return Problem(Reason.STARTING, "its pod is not ready", container=unready)


def crash_on_node(restarts: Sequence[int]) -> Problem | None:
    """`restarts` has the pod's restart count at each look at the node.

    It must have grown, because the kubelet counts on from any logs that an earlier try has left.
    """
    if restarts and restarts[-1] > max(1, restarts[0]):
        return Problem(Reason.CRASH_LOOPING, "its container keeps exiting", final=True)
    return None


def member_problem(member: Member, verdict: Verdict) -> Problem | None:
    """A healthy voter has completed a linearizable read, which it cannot do before it has caught up."""
    found = next((one for one in verdict.members if one.id == member.id), None)
    if found and found.healthy:
        return None
    cause = found.message if found else verdict.message.rstrip(".")
    return Problem(Reason.UNHEALTHY, f"the member {member.name} is not healthy: {cause}")


def plan_wait(waiting_for: str, deadline: float, now: float) -> Plan:
    """`waiting_for` is empty once the wait is over."""
    if not waiting_for or now >= deadline:
        return Plan()
    return Plan(again_at=now + POLL_SECONDS, waiting_for=waiting_for)


def plan_usage(revisions: Mapping[int, Obj], pod: Ref, used: Set[int]) -> list[Change]:
    """Records on each revision whether the pod uses it. Additions come first."""
    user = f"{pod.namespace}/{pod.name}"

    def record(ref: Ref, uses: bool, observed: Obj | None) -> Change:
        if observed is None and uses:
            return Change(FAILED, ref, reason=Reason.CONTENDED, message="It has just been pruned; run again.")
        if observed is None or (user in users_of(observed)) == uses:
            return Change(UNCHANGED, ref, observed)
        users = ",".join(sorted(users_of(observed) ^ {user}))
        return Change(UPDATED, ref, observed, patch={"metadata": {"annotations": {USED_BY: users or None}}})

    return [
        decide(partial(record, Ref.of(CONFIG_MAP, revisions[number]), number in used), revisions[number])
        for number in sorted(revisions, key=lambda number: number not in used)
    ]
