"""Plays schedules against watch.

A schedule is a list of moves, made while the watch runs: changes to the cluster, and faults on its streams
and requests. The changes add up to nothing, so the watch must reach the state that one clean run reaches.
The last rotation comes at any point, so that it does not cover up a repair that was missed.
"""

import contextlib
import json
import random
import threading
import time
from functools import partial
from typing import NamedTuple

from testbed import faults
from testbed.api import ApiError

from .checks import NEXT_RUN, Judge
from .lab import HOME, TEAMS, VAULT
from .mischief import Mischief
from .scenarios import catalog, status, sync, target
from .scenarios.scenario import NEW
from .schedule import BREAKAGES
from .state import RESTART_RECORD, Key, is_ours
from .trial import Trial, World, reference_of

ROTATION = (
    sync.SELECTING,
    sync.PRUNING,
    sync.CHAIN,
    catalog.UPDATE,
    sync.RESTARTS,
    sync.FLEET,
    target.OPEN,
    sync.SELECTING,
    sync.CROWDED,
    status.DEGRADED,
    sync.MUTATED,
    catalog.FIRST,
    target.CLOSED,
)
# The namespaces whose label `tier` makes a rule select them.
LABELLED = {sync.SELECTING.name: TEAMS, sync.PRUNING.name: TEAMS[::2]}

STREAM_FAULTS = {
    "410": faults.watch_expires,
    "stream-breaks": faults.watch_breaks,
    "stream-ends": faults.watch_ends,
    "stream-garbles": faults.watch_garbles,
}
REQUESTS = {
    "watch": lambda request: request.is_watch,
    "list": lambda request: request.is_list,
    "read": lambda request: request.method == "GET" and bool(request.name),
    "write": lambda request: request.is_write,
}
WEIGHTS = {
    "rotate": 14,
    "edit": 10,
    "delete": 10,
    "relabel": 6,
    "flicker": 5,
    "overtake": 4,
    **dict.fromkeys(STREAM_FAULTS, 3),
    "lag": 5,
    "lose-events": 8,
    "silence": 1,
    "request-fault": 12,
    "token-renewed": 2,
    "settle": 8,
    "kill": 2,
    "restart": 0.15,
}
# On a busy machine too, a watch that has not converged by then never will.
PATIENCE = 60
REQUEST_TIMEOUT = 2
QUIET_SECONDS = 0.3
FOLLOW_UP_SECONDS = 0.8  # A full pass follows half a second after one that has created something.
_MODULE = "reconcile.kube/module"


class Move(NamedTuple):
    kind: str
    details: tuple = ()
    pause: float = 0.0  # Before the next move. Without one, the two race.

    def __repr__(self):
        return " ".join(map(str, (self.kind, *self.details))) + f", then {self.pause} s"


class Schedule(NamedTuple):
    scenario: object
    moves: tuple[Move, ...]
    concurrency: int = 4


def draw(seed, reference_of):
    chance, scenario = random.Random(seed), ROTATION[seed % len(ROTATION)]
    ours = sorted(
        key
        for key, obj in reference_of(scenario).after.items()
        if (is_ours(obj) or key.path.endswith("/clusteroperators/soak")) and key.name != RESTART_RECORD
        # Behind a closed gate, nothing may be repaired.
        if not (scenario is target.CLOSED and key.name.startswith("gated"))
    )
    labelled, moves = LABELLED.get(scenario.name, ()), []
    choices = {
        "rotate": [scenario.rotates],
        "overtake": [scenario.rotates],
        "edit": [ours],
        "delete": [ours],
        "lose-events": [ours],
        "relabel": [labelled],
        "flicker": [labelled],
        **{kind: [scenario.clusters] for kind in (*STREAM_FAULTS, "silence", "token-renewed", "restart")},
        "lag": [scenario.clusters, (0.1, 0.3, 1.0)],
        "request-fault": [scenario.clusters, list(BREAKAGES), list(REQUESTS), (1, 1, 2, 8)],
        "settle": [],
        "kill": [],
    }
    kinds = [kind for kind in WEIGHTS if all(choices[kind])]
    for kind in chance.choices(kinds, [WEIGHTS[kind] for kind in kinds], k=chance.randint(6, 14)):
        details = tuple(map(chance.choice, choices[kind]))
        moves.append(Move(kind, details, chance.choice((0, 0, 0.005, 0.02, 0.1))))
    return Schedule(scenario, tuple(moves), chance.choice((1, 4, 16)))


class _Player:
    """Makes the moves. Each public method is one kind of them."""

    def __init__(self, lab, schedule, arguments, defect, state_is_right):
        self._state_is_right = state_is_right
        self._lab, self._schedule, self._arguments, self._defect = lab, schedule, arguments, defect
        self._proxies = [lab.site(name).proxy for name in schedule.scenario.clusters]
        self._rotations = dict.fromkeys(schedule.scenario.rotates, 0)
        for move in schedule.moves:
            if move.kind in ("rotate", "overtake"):
                self._rotations[move.details[0]] += 1
        self._watcher = None
        self._has_faults = True
        self._calm_at = 0.0  # By then, the watch has reported each request that a fault has struck.
        self.sources = {}  # Each that has rotated, as that left it.
        self._endings = []

    def play(self, patience):
        """Returns how all the watchers ended, as one."""
        for name in filter(self._rotations.get, self._rotations):
            self._set_source(name)
        self._start()
        try:
            for move in self._schedule.moves:
                if move.kind in STREAM_FAULTS:
                    self._lab.site(*move.details).proxy.interrupt_watches(STREAM_FAULTS[move.kind])
                else:
                    getattr(self, move.kind.replace("-", "_"))(*move.details)
                time.sleep(move.pause)
            deadline = time.monotonic() + patience
            while time.monotonic() < deadline and not self._is_done():
                time.sleep(0.1)
        finally:
            self._stop()
        self._endings[-1].printed = "".join(ending.printed for ending in self._endings)
        return self._endings[-1]

    def rotate(self, name):
        self._rotations[name] -= 1
        self._set_source(name)

    def edit(self, key):
        api = self._lab.site(key.cluster).api
        with _unless_refused():
            if key.resource in ("secrets", "configmaps"):
                api.patch(key.path, {"data": {"added": "YQ=="}})
            elif key.resource == "clusteroperators":  # Without its label, it would no longer be ours.
                api.patch(f"{key.path}/status", {"status": {"versions": None}})
            else:
                api.patch(key.path, {"metadata": {"labels": {_MODULE: None}}})

    def delete(self, key):
        with _unless_refused():
            self._lab.site(key.cluster).api.delete(key.path)

    def relabel(self, namespace):
        self._label(namespace, None)
        time.sleep(0.05)
        self._label(namespace, "web")

    def flicker(self, namespace):
        """The watch hears that the label is gone only once it is back."""
        with self._held_back() as release_first:
            self._label(namespace, None)
            time.sleep(0.1)
            with self._held_back():
                self._label(namespace, "web")
                release_first()
                self._let_it_act()

    def overtake(self, name):
        """Another run copies a new value, while the watch hears of the copies and not of the source."""
        with self._held_back(lambda request: request.namespace == VAULT):
            self.rotate(name)
            self._lab.run_beside(self._schedule.scenario.module, self._arguments)
            self._let_it_act()

    def lose_events(self, key):
        """Only a new list can tell of this deletion."""
        with self._held_back():
            self._lab.site(key.cluster).proxy.interrupt_watches(faults.watch_expires)
            self.delete(key)

    def lag(self, cluster, seconds):
        self._lab.site(cluster).proxy.interrupt_watches(faults.watch_lags(seconds))

    def silence(self, cluster):
        self._lab.site(cluster).proxy.silence_connections()
        self._calm_at = time.monotonic() + REQUEST_TIMEOUT + 0.5

    def request_fault(self, cluster, kind, requests, times):
        hangs = kind.startswith(("hang", "land"))
        proxy = self._lab.site(cluster).proxy

        def strike(request, forward):
            self._calm_at = max(self._calm_at, time.monotonic() + (REQUEST_TIMEOUT if hangs else 0) + 0.5)
            return BREAKAGES[kind](request, forward)

        def is_aimed_at(request):
            return self._has_faults and REQUESTS[requests](request)

        proxy.inject(strike, is_aimed_at, 1 if hangs else times, name=kind)

    def token_renewed(self, cluster):
        self._lab.site(cluster).proxy.expire_token(renewed=True)

    def settle(self):
        """The next move meets a watch that is at rest, so no pass that was due anyway can cover for it."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and not any(one.landed for one in self._proxies[0].log):
            time.sleep(0.05)
        self._let_it_act(FOLLOW_UP_SECONDS)

    def kill(self):
        self._stop()
        self._start()

    def restart(self, cluster):
        site = self._lab.site(cluster)
        site.restart()
        site.await_restart()

    def _start(self):
        """Moves begin once the first watch is open, which is in the middle of the first pass."""
        arguments = {**self._arguments, "request_timeout": REQUEST_TIMEOUT}
        self._watcher = self._lab.watch(self._schedule.scenario.module, arguments, defect=self._defect)
        deadline = time.monotonic() + PATIENCE
        while not (self._proxies[0].watches or self._watcher.done() or time.monotonic() > deadline):
            time.sleep(0.005)

    def _stop(self):
        self._endings.append(self._lab.stop_watching(self._watcher))

    def _is_done(self):
        """The state must last, since a deletion or the report of a fault may still be on its way."""
        if not self._state_is_right():
            return False
        self._has_faults = False
        time.sleep(max(0.0, self._calm_at - time.monotonic()))
        self._let_it_act()
        return self._state_is_right()

    def _let_it_act(self, seconds=QUIET_SECONDS):
        """Waits until it stops writing. A pass that fails goes on reading for ever."""
        seen = None
        while seen != (seen := sum(one.is_write for proxy in self._proxies for one in proxy.log)):
            time.sleep(seconds)

    @contextlib.contextmanager
    def _held_back(self, when=lambda request: True):
        released = threading.Event()
        for proxy in self._proxies:
            proxy.interrupt_watches(faults.watch_lags(released), when)
        try:
            yield released.set
        finally:
            released.set()

    def _label(self, namespace, tier):
        self._lab.site().api.patch(
            f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {"tier": tier}}}
        )

    def _set_source(self, name):
        """The values count down to the one that the world was built with."""
        left, path = self._rotations[name], sync.path(VAULT, name)
        sync.rotate(self._lab, name, age=f"{left}{NEW}" if left else NEW)
        self.sources[Key(HOME, path)] = self._lab.site().api.get(path)


@contextlib.contextmanager
def _unless_refused():
    """The object may be missing at this moment, or immutable."""
    try:
        yield
    except ApiError as error:
        if error.status not in (404, 422):
            raise


class WatchJudge(Judge):
    def deletes_only_what_the_server_confirmed(self, run):
        """A copy that is wanted in the end may go only once a read has found its namespace unlabelled."""
        wanted, unlabelled = self._reference.after.keys() - self._reference.recreated, set()
        selects_by_label = self._scenario.name in LABELLED
        for cluster, request in run.requests:
            key = Key.of(cluster, request) if request.landed else None
            if request.method == "DELETE" and key in wanted and key.namespace not in unlabelled:
                yield f"{key} was deleted"
            elif (
                selects_by_label
                and request.resource == "namespaces"
                and request.stored
                and request.stored.body
            ):
                answer = json.loads(request.stored.body)
                found = [one.get("metadata", {}) for one in answer.get("items") or [answer]]
                unlabelled.update(one.get("name") for one in found if "tier" not in one.get("labels", {}))

    def catches_up(self, run):
        yield from self._differences(run.after)


WATCHING = (
    WatchJudge.catches_up,
    WatchJudge.deletes_only_what_the_server_confirmed,
    Judge.never_goes_back,
    Judge.foreign_untouched,
    Judge.no_traceback,
    Judge.no_secret,
)


class WatchTrial(Trial):
    @property
    def struck(self):
        return {move.kind for move in self.schedule.moves}

    def story(self, *, requests):
        return f"{super().story(requests=requests)}\n  it printed:\n{self.runs['watch'].ending.printed}"


def play(lab, schedule, *, defect=None, patience=PATIENCE):
    scenario = schedule.scenario
    trial, reference = WatchTrial(schedule), reference_of(lab, scenario)
    with World(lab, scenario) as world:
        mischief = Mischief(lab, world.moments, None)
        mischief.overlapped = True  # Workloads roll for each rotation.
        judge = WatchJudge(scenario, reference, mischief)
        arguments = {**world.arguments, "concurrency": schedule.concurrency}

        def state_is_right():
            world.look()
            return not any(judge._differences(world.state))

        player = _Player(lab, schedule, arguments, defect, state_is_right)
        watched = world.run(partial(player.play, patience))
        watched.rotated = player.sources
        trial.runs = {"watch": watched, "clean run": world.run(partial(lab.run, scenario.module, arguments))}
        trial.troubles = {"watch": schedule.moves, "clean run": ()}
        for name, checks in (("watch", WATCHING), ("clean run", NEXT_RUN)):
            trial.breaches += [
                (name, check.__name__, words) for check in checks for words in check(judge, trial.runs[name])
            ]
    return trial
