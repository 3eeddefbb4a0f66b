"""Turn what each way into etcd showed into one verdict. Pure.

Members are told apart by the id in their own answers, never by address, so two ways to one member count once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from .etcd_api import NO_ANSWER, Identity, Listed
from .quorum import Alarm, Member, Verdict, count_voters


@dataclass(frozen=True)
class Sighting:
    """What one way into etcd has shown so far."""

    label: str  # a URL or a pod
    hints: frozenset[str] = frozenset()  # names and URLs that say whose it is, should it never answer
    advertised: bool = False  # learnt from the member list, not from the user or the cluster
    identity: Identity | None = None
    learner: bool = False
    listed: tuple[Listed, ...] = ()
    alarms: frozenset[tuple[str, str]] = frozenset()
    healthy: bool = False
    problem: str = NO_ANSWER
    refusal: str = ""  # the reason, if we were not let as far as etcd
    finished: bool = False


def judge(sightings: Sequence[Sighting]) -> Verdict:
    clusters = {one.identity.cluster for one in sightings if one.identity and not one.advertised}
    if len(clusters) > 1:
        owners = "; ".join(f"{one.label} is in {one.identity.cluster}" for one in sightings if one.identity)
        return Verdict(False, "MixedClusters", f"The endpoints belong to different etcd clusters: {owners}.")
    ours = [one for one in sightings if one.identity is None or one.identity.cluster in clusters]

    # A list is current only if its member had just completed a read with the quorum.
    current = [one.listed for one in ours if one.healthy and one.listed]
    lists = current or [one.listed for one in ours if one.listed]
    if not lists:
        return _unreachable(ours)
    listed = max(lists, key=len)
    members = tuple(replace(_member(entry, ours), client_urls=entry.urls) for entry in listed)
    verdict = count_voters(members, _alarms(ours, listed))
    if len({frozenset(entry.id for entry in one if not entry.learner) for one in current}) > 1:
        names = ", ".join(member.name for member in verdict.voters)
        message = f"The etcd voters ({names}) changed while we asked."
        return replace(verdict, safe=False, reason="MembershipChanging", message=message)
    return verdict


def _alarms(sightings: Sequence[Sighting], listed: Sequence[Listed]) -> tuple[Alarm, ...]:
    """Every member knows every alarm, but one that is cut off may remember an alarm that has since been disarmed."""
    current = [one for one in sightings if one.healthy and not one.learner] or sightings
    names = {"0": "unknown", **{entry.id: entry.name for entry in listed}}
    return tuple(sorted({Alarm(names.get(member) or member, alarm) for one in current for member, alarm in one.alarms}))


def _unreachable(sightings: Sequence[Sighting]) -> Verdict:
    labels: dict[str, list[str]] = {}
    for one in sightings:
        labels.setdefault("only a learner" if one.healthy else one.problem, []).append(one.label)
    causes = "; ".join(f"{', '.join(alike)} ({problem})" for problem, alike in labels.items())
    if refused := next((one for one in sightings if one.refusal), None):
        return Verdict(False, refused.refusal, f"etcd's health is unknown. {refused.problem}.", checked=False)
    return Verdict(False, "Unreachable", f"No etcd voter answered, so its health is unknown: {causes}.")


def _member(entry: Listed, sightings: Sequence[Sighting]) -> Member:
    name = entry.name or f"unstarted-{entry.id}"
    answered = [one for one in sightings if one.identity and one.identity.member == entry.id]
    for one in answered:
        # A member promoted a moment ago answered as a learner, which proves nothing about a voter.
        if one.healthy and (entry.learner or not one.learner):
            return Member(entry.id, name, entry.learner, True, one.label)
    hints = {entry.name, *entry.urls, *map(_host_of, entry.urls)}
    tried = answered or [one for one in sightings if one.identity is None and one.hints & hints]
    if tried:
        return Member(entry.id, name, entry.learner, False, tried[0].label, tried[0].problem or "it is being promoted")
    problem = "no endpoint or pod leads to it" if entry.urls else "it has not started"
    return Member(entry.id, name, entry.learner, False, message=problem)


def _host_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
