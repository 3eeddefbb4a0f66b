"""Probes every etcd member at once, under one deadline, and turns the results into one verdict.

Members are told apart by the id in their responses, never by address, so two routes to one member count once.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from .._engine.names import grouped
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .client import NO_ANSWER, Dropped, EtcdClient, EtcdError, Identity, ListedMember
from .quorum import Alarm, Member, Verdict, count_voters

MAX_ROUTES = 128
_NOT_ABOUT_ETCD = (Reason.FORBIDDEN, Reason.LIBRARY_MISSING)
_NOT_ALLOWED = (400, 401, 403)


@dataclass(frozen=True)
class Route:
    """How to reach one member. `connect` takes the deadline. `fallback` is tried after `Dropped`."""

    label: str
    hints: frozenset[str]
    connect: Callable[[float], AbstractContextManager[EtcdClient]]
    fallback: Callable[[float], AbstractContextManager[EtcdClient]] | None = None


@dataclass(frozen=True)
class Probe:
    """What one route has shown so far."""

    label: str  # a URL or a pod
    hints: frozenset[str] = frozenset()  # Names and URLs that identify the member if it never answers.
    advertised: bool = False  # learnt from the member list, not from the user or the cluster
    identity: Identity | None = None
    learner: bool = False
    listed: tuple[ListedMember, ...] = ()
    alarms: frozenset[tuple[str, str]] = frozenset()
    healthy: bool = False
    problem: str = NO_ANSWER
    blocked_by: Reason | None = None  # Set if a right or a library was missing, so that etcd was not asked.
    minor_versions: tuple[int, int] = (0, 0)  # The member's and the cluster's, if they were asked for.
    finished: bool = False


def probe_members(
    routes: Sequence[Route],
    follow: Callable[[str], Route | None],
    timeout: float,
    *,
    with_version: bool = False,
) -> Verdict:
    """Probes `routes`, and those that `follow` makes of the URLs that the members advertise."""
    deadline = time.monotonic() + timeout
    updates: queue.SimpleQueue[Probe] = queue.SimpleQueue()
    seen: dict[str, Probe] = {}
    leads_to: dict[str, str] = {}

    def start(route: Route, advertised: bool) -> None:
        seen[route.label] = Probe(route.label, route.hints, advertised)
        # A daemon, because a name lookup or a trickling answer can outlast any socket timeout.
        threading.Thread(
            target=_Prober(seen[route.label], updates.put, with_version).run,
            args=(route, deadline),
            daemon=True,
        ).start()

    for route in {route.label: route for route in routes}.values():
        start(route, advertised=False)
    while _worth_waiting(seen, leads_to):
        try:
            probe = updates.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            break
        seen[probe.label] = probe
        for entry in probe.listed:
            for found in filter(None, map(follow, entry.urls)):
                if found.label not in seen and len(seen) < MAX_ROUTES:
                    leads_to[found.label] = entry.id
                    start(found, advertised=True)
    return judge(list(seen.values()))


def _worth_waiting(seen: dict[str, Probe], leads_to: dict[str, str]) -> bool:
    """We do not wait for an advertised URL once its member has answered by another route."""
    healthy = {one.identity.member for one in seen.values() if one.healthy and one.identity}
    return any(not one.finished and leads_to.get(label) not in healthy for label, one in seen.items())


class _Prober:
    def __init__(self, probe: Probe, publish: Callable[[Probe], None], with_version: bool) -> None:
        self._with_version = with_version
        self._probe = probe
        self._publish = publish

    def run(self, route: Route, deadline: float) -> None:
        try:
            self._try_each_port(route, deadline)
        except Failure as failure:
            blocked_by = failure.reason if failure.reason in _NOT_ABOUT_ETCD else None
            self._publish(
                replace(
                    self._probe, problem=failure.message.rstrip("."), blocked_by=blocked_by, finished=True
                )
            )

    def _try_each_port(self, route: Route, deadline: float) -> None:
        try:
            self._ask(route.connect(deadline))
        except Dropped as dropped:
            if route.fallback is None or self._probe.identity:
                raise
            try:
                self._ask(route.fallback(deadline))
            except EtcdError as error:
                raise (error if self._probe.identity else dropped) from None

    def _ask(self, opening: AbstractContextManager[EtcdClient]) -> None:
        with opening as etcd:
            # A member whose alarms cannot be read gets no further, and so is not healthy.
            status = etcd.status()
            learner = status.learner
            self._probe = replace(
                self._probe, identity=status.identity, learner=learner, alarms=status.alarms
            )
            self._probe = replace(self._probe, listed=() if learner else etcd.members())
            if self._with_version:
                self._probe = replace(self._probe, minor_versions=etcd.minor_versions())
            # Published now, so that the members have names even if the read below never returns.
            self._publish(replace(self._probe, problem="it runs, but completed no read within etcd.timeout"))
            try:
                etcd.read(learner=learner)
            except EtcdError as error:
                # A denied read says nothing about the quorum, so its members must not be counted as down.
                if error.status in _NOT_ALLOWED:
                    self._probe = replace(self._probe, listed=())
                raise
            listed = () if learner else etcd.members()
            self._publish(replace(self._probe, listed=listed, healthy=True, problem="", finished=True))


def judge(probes: Sequence[Probe]) -> Verdict:
    clusters = {one.identity.cluster for one in probes if one.identity and not one.advertised}
    if len(clusters) > 1:
        owners = "; ".join(f"{one.label} is in {one.identity.cluster}" for one in probes if one.identity)
        return Verdict(
            False, Reason.MIXED_CLUSTERS, f"The endpoints belong to different etcd clusters: {owners}."
        )
    ours = [one for one in probes if one.identity is None or one.identity.cluster in clusters]

    # A list is current only if its member had just completed a read with the quorum.
    current = [one.listed for one in ours if one.healthy and one.listed]
    lists = current or [one.listed for one in ours if one.listed]
    if not lists:
        return _unreachable(ours)
    listed = max(lists, key=len)
    members = tuple(_member(entry, ours) for entry in listed)
    verdict = replace(
        count_voters(members, _alarms(ours, listed)), cluster_minor=_cluster_minor(ours, listed)
    )
    if len({frozenset(entry.id for entry in one if not entry.learner) for one in current}) > 1:
        names = ", ".join(member.name for member in verdict.voters)
        message = f"The etcd voters ({names}) changed while we asked."
        return replace(verdict, safe=False, reason=Reason.MEMBERSHIP_CHANGING, message=message)
    return verdict


def _cluster_minor(probes: Sequence[Probe], listed: Sequence[ListedMember]) -> int | None:
    """The cluster follows its last member within seconds, so it counts as moved once all have moved."""
    versions = {one.identity.member: one.minor_versions for one in probes if one.identity}
    oldest_member = min(versions.get(entry.id, (0, 0))[0] for entry in listed)
    return max(oldest_member, *(cluster for _own, cluster in versions.values())) or None


def _alarms(probes: Sequence[Probe], listed: Sequence[ListedMember]) -> tuple[Alarm, ...]:
    """Every member knows every alarm, but one that is cut off may still list a disarmed one."""
    current = [one for one in probes if one.healthy and not one.learner] or probes
    names = {"0": "unknown", **{entry.id: entry.name for entry in listed}}
    return tuple(
        sorted({Alarm(names.get(member) or member, alarm) for one in current for member, alarm in one.alarms})
    )


def _unreachable(probes: Sequence[Probe]) -> Verdict:
    labels = grouped(("only a learner" if one.healthy else one.problem, one.label) for one in probes)
    causes = "; ".join(f"{', '.join(alike)} ({problem})" for problem, alike in labels.items())
    for one in probes:
        if one.blocked_by:
            return Verdict(False, one.blocked_by, f"etcd's health is unknown. {one.problem}.", checked=False)
    return Verdict(False, Reason.UNREACHABLE, f"No etcd voter answered, so its health is unknown: {causes}.")


def _member(entry: ListedMember, probes: Sequence[Probe]) -> Member:
    name = entry.name or f"unstarted-{entry.id}"
    member = Member(entry.id, name, entry.learner, healthy=False, client_urls=entry.urls)
    answered = [one for one in probes if one.identity and one.identity.member == entry.id]
    for one in answered:
        # A member promoted a moment ago answered as a learner, which proves nothing about a voter.
        if one.healthy and (entry.learner or not one.learner):
            return replace(member, healthy=True, endpoint=one.label)
    hints = {entry.name, *entry.urls, *map(_host_of, entry.urls)}
    tried = answered or [one for one in probes if one.identity is None and one.hints & hints]
    if tried:
        return replace(member, endpoint=tried[0].label, message=tried[0].problem or "it is being promoted")
    return replace(member, message="no endpoint or pod leads to it" if entry.urls else "it has not started")


def _host_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
