"""Ask every etcd member at once, under one deadline."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from ..kube.errors import Failure
from .etcd_api import Dropped, EtcdConnection, EtcdError
from .quorum import Verdict
from .sightings import Sighting, judge

MAX_ROUTES = 128
_NOT_ABOUT_ETCD = ("Forbidden", "LibraryMissing")
_NOT_ALLOWED = (400, 401, 403)


@dataclass(frozen=True)
class Route:
    """One way to one member. `connect` takes the deadline. `fallback` is tried if the connection is dropped unanswered."""

    label: str
    hints: frozenset[str]
    connect: Callable[[float], AbstractContextManager[EtcdConnection]]
    fallback: Callable[[float], AbstractContextManager[EtcdConnection]] | None = None


def survey(routes: Sequence[Route], follow: Callable[[str], Route | None], timeout: float) -> Verdict:
    """Probe `routes`, and those that `follow` makes of the URLs that the members advertise."""
    deadline = time.monotonic() + timeout
    news: queue.SimpleQueue[Sighting] = queue.SimpleQueue()
    seen: dict[str, Sighting] = {}
    leads_to: dict[str, str] = {}

    def start(route: Route, advertised: bool) -> None:
        seen[route.label] = Sighting(route.label, route.hints, advertised)
        # A daemon, because a name lookup or a trickling answer can outlast any socket timeout.
        threading.Thread(target=_Probe(seen[route.label], news.put).run, args=(route, deadline), daemon=True).start()

    for route in {route.label: route for route in routes}.values():
        start(route, advertised=False)
    while _worth_waiting(seen, leads_to):
        try:
            sighting = news.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            break
        seen[sighting.label] = sighting
        for entry in sighting.listed:
            for found in filter(None, map(follow, entry.urls)):
                if found.label not in seen and len(seen) < MAX_ROUTES:
                    leads_to[found.label] = entry.id
                    start(found, advertised=True)
    return judge(list(seen.values()))


def _worth_waiting(seen: dict[str, Sighting], leads_to: dict[str, str]) -> bool:
    """An advertised address that is closed to us costs nothing once its member has answered another way."""
    well = {one.identity.member for one in seen.values() if one.healthy and one.identity}
    return any(not one.finished and leads_to.get(label) not in well for label, one in seen.items())


class _Probe:
    def __init__(self, sighting: Sighting, publish: Callable[[Sighting], None]) -> None:
        self._sighting = sighting
        self._publish = publish

    def run(self, route: Route, deadline: float) -> None:
        try:
            self._try_each_port(route, deadline)
        except Failure as failure:
            refusal = failure.reason if failure.reason in _NOT_ABOUT_ETCD else ""
            self._publish(replace(self._sighting, problem=failure.message.rstrip("."), refusal=refusal, finished=True))

    def _try_each_port(self, route: Route, deadline: float) -> None:
        try:
            self._converse(route.connect(deadline))
        except Dropped as dropped:
            if route.fallback is None or self._sighting.identity:
                raise
            try:
                self._converse(route.fallback(deadline))
            except EtcdError as error:
                raise (error if self._sighting.identity else dropped) from None

    def _converse(self, opening: AbstractContextManager[EtcdConnection]) -> None:
        with opening as etcd:
            # A member whose alarms cannot be read gets no further, and so is not healthy.
            status = etcd.status()
            learner = status.learner
            self._sighting = replace(self._sighting, identity=status.identity, learner=learner, alarms=status.alarms)
            self._sighting = replace(self._sighting, listed=() if learner else etcd.members())
            # Published now, so that the members have names even if the read below never returns.
            self._publish(replace(self._sighting, problem="it runs, but completed no read within etcd.timeout"))
            try:
                etcd.read(learner=learner)
            except EtcdError as error:
                if error.status in _NOT_ALLOWED:  # That says nothing of the quorum, so its list must not be counted as down.
                    self._sighting = replace(self._sighting, listed=())
                raise
            listed = () if learner else etcd.members()
            self._publish(replace(self._sighting, listed=listed, healthy=True, problem="", finished=True))
