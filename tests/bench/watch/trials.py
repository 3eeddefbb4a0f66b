"""What is done to the cluster, and timed. Each figure is the median of its samples."""

import itertools
import secrets
import socket
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial

from testbed.clock import Clock
from testbed.manifests import namespace, secret

from ..latency import Wire
from .copiers import HOME, Rule, bare_client, cpu_seconds, mebibytes

UNRELATED_SECRETS = 5  # For each of the first 1,000 namespaces.
ROUND_TRIP = 0.005
PROBE_SECONDS = 10
# Between samples, so that a copier has dealt with the echo of its own write.
PAUSE = 0.2
TIMEOUT = 600


def new_token():
    return secrets.token_hex(512)


class Scene:
    def __init__(self, cluster, size):
        self.cluster, self.api = cluster, cluster.api
        self.teams = [f"team-{number:05}" for number in range(size)]
        self.api.add_all(namespace(name) for name in [HOME, "solo", "unwatched", *self.teams])
        self.api.add_all(
            secret(team, f"unrelated-{number}", {"token": new_token()})
            for team in self.teams[:1000]
            for number in range(UNRELATED_SECRETS)
        )
        self.api.add(secret("unwatched", "plain", {"token": new_token()}))
        self.clock = Clock(cluster)
        self.tokens = {}  # What each source holds.

    def rule(self, name, pattern):
        self.api.add(secret(HOME, name, {"token": new_token()}))
        return Rule(name, pattern, self.teams if pattern == "team-*" else [pattern])

    def write(self, where, name, token):
        self.api.patch(f"/api/v1/namespaces/{where}/secrets/{name}", {"stringData": {"token": token}})

    def start(self, act, name, namespaces, token):
        """Calls `act`. Returns a function that gives the seconds from then until the Secrets show `token`."""
        shown, started = self.clock.expect(name, namespaces, token), time.perf_counter()
        act()
        return lambda: shown.result(TIMEOUT) - started

    def start_rotation(self, rule):
        token = self.tokens[rule.name] = new_token()
        return self.start(lambda: self.write(HOME, rule.name, token), rule.name, rule.namespaces, token)

    def rotate(self, rule):
        return self.start_rotation(rule)()

    def plain_write(self):
        token = new_token()
        return self.start(lambda: self.write("unwatched", "plain", token), "plain", ["unwatched"], token)()

    def damage(self, rule, team):
        token = self.tokens[rule.name]
        return self.start(lambda: self.write(team, rule.name, new_token()), rule.name, [team], token)()

    def add_namespace(self, rule, team):
        return self.start(lambda: self.api.add(namespace(team)), rule.name, [team], self.tokens[rule.name])()


class Trials:
    """One copier's figures. The playbook's rotations alternate with the bare client's.

    library-go's do not, because each write in a namespace that it watches makes it go through all its rules.
    """

    def __init__(self, scene, name, copier, *, rounds, idle_seconds):
        self.samples = defaultdict(list)
        self._scene, self._copier, self._rounds, self._idle_seconds = scene, copier, rounds, idle_seconds
        self._is_ours = name == "watch"
        self._one, self._many = scene.rule(f"{name}-one", "solo"), scene.rule(f"{name}-many", "team-*")
        self._bare = scene.rule("bare", "team-*") if self._is_ours else None

    def figure(self, name):
        return statistics.median(self.samples[name])

    def one_copy(self):
        with self._running(self._copier, self._scene.cluster.kubeconfig, self._one):
            self._sample("change", lambda _number: self._scene.rotate(self._one))

    def round_trip(self):
        cluster = self._scene.cluster
        with Wire(ROUND_TRIP).proxy(cluster.address, cluster.port) as port:
            server = f"https://{cluster.address}:{port}"
            with self._fanning_out(cluster.write_kubeconfig("far", {"token": cluster.token}, server)):
                self._rotations("far")

    def outage(self):
        """The second cluster accepts connections, and never answers."""
        if not self._is_ours:
            return
        scene, cluster = self._scene, self._scene.cluster
        with socket.create_server(("127.0.0.1", 0)) as silent:
            server = f"https://127.0.0.1:{silent.getsockname()[1]}"
            clusters = {"up": cluster.kubeconfig, "down": cluster.write_kubeconfig("down", {}, server)}
            copier = partial(self._copier, clusters=clusters)
            with self._running(copier, cluster.kubeconfig, self._many) as watcher:
                watcher.printed("does not answer")
                teams = itertools.cycle(scene.teams)
                self._sample("outage", lambda _number: scene.damage(self._many, next(teams)))

    def many_copies(self):
        scene = self._scene
        with self._fanning_out(scene.cluster.kubeconfig) as copier:
            self.samples["rss"].append(mebibytes(copier.pids, "Rss"))
            teams = itertools.cycle(scene.teams)
            self._sample("repair", lambda _number: scene.damage(self._many, next(teams)))
            self._rotations("near")
            self._changes_during_rotations()
            if self._is_ours:
                # A leak might grow with the passes, of which a rotation has only one.
                for _ in range(min(1000, len(scene.teams))):
                    scene.rotate(self._one)
                self._sample(
                    "namespace", lambda number: scene.add_namespace(self._many, f"team-new-{number}")
                )
            self.samples["rss later"].append(mebibytes(copier.pids, "Rss"))
            self.samples["pss later"].append(mebibytes(copier.pids, "Pss"))
            self._idle(copier)

    @contextmanager
    def _running(self, copier, kubeconfig, *rules):
        """Enters once the copier has made or updated every copy, and has had time to settle."""
        waits = [self._scene.start_rotation(rule) for rule in rules]
        with copier(kubeconfig, rules) as started:
            for wait in waits:
                wait()
            time.sleep(1 + len(self._scene.teams) / 500)
            yield started

    @contextmanager
    def _fanning_out(self, kubeconfig):
        with ExitStack() as stack:
            if self._bare:
                stack.enter_context(self._running(bare_client, kubeconfig, self._bare))
            yield stack.enter_context(self._running(self._copier, kubeconfig, self._one, self._many))

    def _sample(self, name, trial):
        for number in range(5 * self._rounds):
            self.samples[name].append(trial(number))
            time.sleep(PAUSE)
            self.samples[f"{name} write"].append(self._scene.plain_write())
            time.sleep(PAUSE)

    def _rotations(self, name):
        for _ in range(self._rounds):
            for label, rule in ((name, self._many), (f"{name} bare", self._bare)):
                if rule:
                    self.samples[label].append(self._scene.rotate(rule))
                    time.sleep(PAUSE)

    def _changes_during_rotations(self):
        for _ in range(self._rounds):
            rotation = self._scene.start_rotation(self._many)
            time.sleep(self.figure("near") / 4)
            self.samples["during"].append(self._scene.rotate(self._one))
            rotation()
            time.sleep(PAUSE)
        self.samples["during write"] = self.samples["repair write"]

    def _idle(self, copier):
        if not self._idle_seconds:
            return
        time.sleep(1 + len(self._scene.teams) / 500)
        pids = copier.pids
        before = cpu_seconds(pids)
        for passed in range(0, self._idle_seconds, PROBE_SECONDS):
            copier.probe()
            time.sleep(min(PROBE_SECONDS, self._idle_seconds - passed))
        self.samples["idle"].append((cpu_seconds(pids) - before) * 60 / self._idle_seconds)
