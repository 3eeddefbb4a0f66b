"""Plays schedules against rollouts: runs are killed, or meet faults, in any wave and during a rollback.

The workloads move only while a run waits for them. So a run that skips a wait finds them unready when it
writes the next wave, and the proxy looks at them just before each such write.
"""

import base64
import json
import random
from collections import Counter
from functools import partial

from integration.sync.controllers import BAD, Controllers, consumer
from testbed import faults
from testbed.manifests import secret_text

from .checks import NEXT_RUN, Judge
from .lab import HOME, TEAMS
from .mischief import Mischief
from .scenarios import sync
from .scenarios.scenario import NEW, OLD, SECRETS, Scenario
from .schedule import ALWAYS, ONCE, Aim, Fault, Schedule
from .state import Key
from .trial import Trial, World, reference_of

NAMES = ("db", "api")
DEPLOYMENTS = "/apis/apps/v1/deployments"
WEIGHTS = {
    "kill-before": 12,
    "kill-after": 12,
    **dict.fromkeys(("drop-before", "drop-after", "cut-answer", "500-after", "403"), 1),
}


def _world(on_failure, bad, lab, remember):
    """Three waves of one namespace. Only the second reads `api`, and the first one's copy is immutable."""
    site = lab.site()
    lab.add_foreign(*map(sync.source, NAMES))
    rules = [
        sync.rule("db", TEAMS, restart_consumers=True),
        sync.rule("api", TEAMS[1:], restart_consumers=True),
    ]
    lab.prepare(sync.MODULE, {"sync_set": "soak", "rules": rules})
    site.workloads = Controllers(site.api, "soak-team-", quotes_values=False)
    site.workloads.add(*(consumer(team, reads=NAMES if team == TEAMS[1] else NAMES[:1]) for team in TEAMS))
    site.api.patch(sync.path(TEAMS[0], "db"), {"immutable": True})
    remember()
    for name in NAMES:
        sync.rotate(lab, name, age=f"{NEW}-{BAD}" if name == bad else NEW)
    rollout = {"waves": [1, 1], "timeout": 60, "on_failure": on_failure}
    return {"sync_set": "soak", "rules": rules, "rollout": rollout}


def _scenario(name, on_failure, bad, summary):
    collections = (SECRETS, DEPLOYMENTS, "/api/v1/pods", "/api/v1/serviceaccounts")
    return Scenario(name, sync.MODULE, partial(_world, on_failure, bad), collections, summary)


GOOD = _scenario("rollout-good", "rollback", None, {"updated": 8})
STOPPED = _scenario("rollout-stop", "stop", "api", {"updated": 5, "skipped": 2, "failed": 1})
CANARY = _scenario("rollout-back-first", "rollback", "db", {"updated": 2, "skipped": 5, "failed": 1})
LATE = _scenario("rollout-back-second", "rollback", "api", {"updated": 5, "skipped": 5, "failed": 1})
ROTATION = (GOOD, LATE, CANARY, LATE, STOPPED)


def moments(reference):
    """Each write of the run without faults and each start of a wait, with how many like it came before."""
    seen = Counter()
    for cluster, request in reference.requests:
        aim = Aim.of(cluster, request)
        if request.is_write or request.is_watch:
            yield aim, seen[aim]
        seen[aim] += 1


def draw(seed, reference_of):
    chance, scenario = random.Random(seed), ROTATION[seed % len(ROTATION)]
    aims = sorted(moments(reference_of(scenario)))
    runs = []
    for _ in range(chance.choice((1, 2, 2, 3))):
        (kind,), (aim, spared) = chance.choices(list(WEIGHTS), list(WEIGHTS.values())), chance.choice(aims)
        span = ALWAYS if kind == "403" else ONCE
        # A later run has less left to do, so it would seldom get past those that are spared.
        runs.append((Fault(kind, aim, span, spared=0 if runs else spared),))
    return Schedule(scenario, tuple(runs), chance.choice((1, 4)))


def play(lab, schedule, *, defect=None):
    trial, reference, site = Trial(schedule), reference_of(lab, schedule.scenario), lab.site()
    with World(lab, schedule.scenario) as world:
        mischief = Mischief(lab, world.moments, None)
        judge = RolloutJudge(schedule.scenario, reference, mischief, site)
        start = partial(
            lab.run, sync.MODULE, {**world.arguments, "concurrency": schedule.concurrency}, defect=defect
        )

        def step(name, checks, troubles=()):
            site.proxy.inject(faults.first(judge.before_write), _brings_a_new_value, name="judge")
            for fault in troubles:
                mischief.arm(fault)
            trial.runs[name], trial.troubles[name] = world.run(start), troubles
            trial.breaches += [
                (name, check.__name__, words) for check in checks for words in check(judge, trial.runs[name])
            ]

        for number, troubles in enumerate(schedule.runs, 1):
            step(f"faulty run {number}", EVERY_RUN, troubles)
        step("clean run", (*EVERY_RUN, RolloutJudge.is_finished))
        step("next run", (*NEXT_RUN, RolloutJudge.is_finished))
    return trial


def _brings_a_new_value(request):
    if not (request.is_write and request.resource == "secrets" and request.method in ("PUT", "POST")):
        return False
    sent = json.loads(request.body)
    return sent["metadata"]["name"] in NAMES and NEW.encode() in base64.b64decode(sent["data"]["token"])


class RolloutJudge(Judge):
    def __init__(self, scenario, reference, mischief, site):
        super().__init__(scenario, reference, mischief)
        self._api, self._controllers, self._early = site.api, site.workloads, []

    def before_write(self, request):
        earlier = TEAMS[: TEAMS.index(request.namespace)]
        self._early += [
            f"{request} was sent before {team} ran the new value" for team in self._unready(earlier)
        ]

    def never_skips_a_wait(self, run):
        yield from self._early
        self._early = []
        if run.result and not run.result["failed"]:
            yield from (f"it succeeded before {team} ran the new value" for team in self._unready(TEAMS))

    def is_finished(self, run):
        """The copies, the records and what the workloads run are as after a run without faults."""
        wanted = self._reference
        if not run.result or run.result.get("reason") != wanted.result.get("reason"):
            yield f"it ended so: {run.result and run.result['msg']}"
        for key in sorted({*run.after, *wanted.after}):
            if key.resource == "secrets" and _value(run.after.get(key)) != _value(wanted.after.get(key)):
                yield f"{key} is not as after a run without faults"
        for team in TEAMS:
            held = secret_text(run.after.get(Key(HOME, sync.path(team, "db")), {})).get("token", "")
            if self._last_start(team)[0] not in held or not self._has_rolled(team):
                yield f"the workload in {team} does not run its copy's value"

    def _unready(self, teams):
        def is_ready(team):
            values = self._last_start(team)
            return self._has_rolled(team) and all(NEW in value and BAD not in value for value in values)

        return [team for team in teams if not is_ready(team)]

    def _has_rolled(self, team):
        found = self._api.get(f"/apis/apps/v1/namespaces/{team}/deployments/app")
        return found["status"]["observedGeneration"] == found["metadata"]["generation"]

    def _last_start(self, team):
        starts = [values for namespace, _name, *values in self._controllers.started if namespace == team]
        return starts[-1] if starts else [OLD]


def _value(secret):
    return secret and (
        secret.get("data"),
        "reconcile.kube/restart-pending" in secret["metadata"].get("annotations", {}),
    )


EVERY_RUN = (
    RolloutJudge.never_skips_a_wait,
    Judge.foreign_untouched,
    Judge.ends_in_time,
    Judge.no_traceback,
    Judge.no_secret,
)
