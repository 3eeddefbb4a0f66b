"""Plays one schedule: builds its world, and judges each run in it.

The module runs under faults, twice without, and with typos. Then one object is spoilt, and everything that
can report is asked.
"""

from dataclasses import dataclass, field
from functools import partial

from .checks import CLEAN_RUN, EVERY_RUN, MISTYPED_RUN, NEXT_RUN, QUESTION, Judge, Reference, Run
from .lab import HOME, PATIENT_SECONDS
from .mischief import Mischief
from .questions import info_question
from .scenarios import sync
from .scenarios.scenario import PASSING, SECRETS
from .schedule import OVERLAPS
from .state import Key

REQUEST_TIMEOUT = 1
TIME_LIMIT = 30


@dataclass
class Trial:
    schedule: object
    runs: dict = field(default_factory=dict)
    troubles: dict = field(default_factory=dict)  # What each run was up against.
    breaches: list = field(default_factory=list)  # Each a run's name, a check's name and a sentence.

    @property
    def struck(self):
        """The kinds of fault that met a request."""
        return {
            kind
            for run in self.runs.values()
            for _cluster, request in run.requests
            for kind in request.faults
        }

    def story(self, *, requests):
        lines = [f"{self.schedule.scenario.name}, concurrency {self.schedule.concurrency}"]
        for name, run in self.runs.items():
            lines += [f"  {name}", *(f"    fault: {fault}" for fault in self.troubles[name])]
            lines += [f"      {cluster} {request}" for cluster, request in run.requests if requests]
            ending = (
                f"changed={run.result['changed']} {run.result.get('msg')!r}" if run.result else "no result"
            )
            lines.append(f"    after {run.ending.seconds:.1f} s: {ending}")
            lines += [
                f"    BREACH of {check}: {words}" for where, check, words in self.breaches if where == name
            ]
        return "\n".join(lines)


class World:
    """A scenario, built in a lab for the length of a `with` block."""

    def __init__(self, lab, scenario):
        self._lab, self._scenario = lab, scenario
        self._sites = {name: lab.site(name) for name in scenario.clusters}
        self._rotated = {}
        self.moments = []

    def __enter__(self):
        self.arguments = self._scenario.build(self._lab, self._remember)
        self._remember()
        self.look()
        self.first_state = self.state
        return self

    def __exit__(self, error_type, *_):
        if error_type:
            self.look()
        self._lab.clear(self.state)

    def look(self):
        self.state = self._lab.snapshot(self._sites, self._scenario.collections)

    def run(self, start, time_limit=PATIENT_SECONDS):
        """Calls `start`, which gives a run's ending, and records what happens meanwhile.

        Then the faults are taken away.
        """
        has_secrets = SECRETS in self._scenario.collections
        revisions = {name: site.revision() for name, site in self._sites.items() if has_secrets}
        before, self._rotated = self.state, {}
        ending = start()
        self.look()
        history = [
            (Key(name, sync.path(obj["metadata"]["namespace"], obj["metadata"]["name"])), obj)
            for name, revision in revisions.items()
            for obj in self._sites[name].secrets_since(revision)
        ]
        requests = [(name, request) for name, site in self._sites.items() for request in site.proxy.log]
        tokens = [token for site in self._sites.values() for token in site.proxy.tokens[-4:]]
        self._heal()
        return Run(ending, requests, before, self.state, tokens, time_limit, history, self._rotated)

    def hold_back_rotation(self):
        """The next run finds a value in the sources that is newer than the copies', and not yet the last."""
        sync.rotate(self._lab, *self._scenario.rotates, age=PASSING)
        self.look()

    def overtake(self, defect):
        """Gives the sources their last value, and has a second run copy it."""
        sync.rotate(self._lab, *self._scenario.rotates)
        paths = [sync.path(sync.VAULT, name) for name in self._scenario.rotates]
        self._rotated = {Key(HOME, path): self._sites[HOME].api.get(path) for path in paths}
        ending = self._lab.run_beside(self._scenario.module, self.arguments, defect=defect)
        assert ending.result, ending

    def _remember(self):
        self._heal()
        self.moments.append({name: site.revision() for name, site in self._sites.items()})

    def _heal(self):
        for site in self._sites.values():
            site.proxy.heal()


def reference_of(lab, scenario):
    if scenario.name not in lab.references:
        with World(lab, scenario) as world:
            run = world.run(partial(lab.run, scenario.module, world.arguments))
        counts = {action: count for action, count in (run.result or {}).get("summary", {}).items() if count}
        assert counts == scenario.summary, f"{scenario.name} without faults: {run.ending}"
        lab.references[scenario.name] = Reference(
            **vars(run), moments=len(world.moments), arguments=world.arguments
        )
    return lab.references[scenario.name]


def play(lab, schedule, *, defect=None, request_timeout=REQUEST_TIMEOUT, time_limit=TIME_LIMIT):
    """A `defect` is planted in every module run of the schedule, but not in the one that they are compared
    with.
    """
    trial, reference, module = Trial(schedule), reference_of(lab, schedule.scenario), schedule.scenario.module
    with World(lab, schedule.scenario) as world:
        mischief = Mischief(lab, world.moments, partial(world.overtake, defect))
        judge = Judge(schedule.scenario, reference, mischief)
        arguments = {**world.arguments, "concurrency": schedule.concurrency}
        job = partial(lab.run, defect=defect)

        def step(name, checks, start, troubles=(), limit=PATIENT_SECONDS):
            trial.runs[name], trial.troubles[name] = world.run(start, limit), troubles
            trial.breaches += [
                (name, check.__name__, words) for check in checks for words in check(judge, trial.runs[name])
            ]
            mischief.calm()

        for number, faults in enumerate(schedule.runs, 1):
            timeout = request_timeout
            if any(fault.kind in OVERLAPS for fault in faults):
                world.hold_back_rotation()
                timeout = time_limit  # A request is held for as long as the second run takes.
            for fault in faults:
                mischief.arm(fault)
            start = partial(job, module, {**arguments, "request_timeout": timeout}, time_limit=time_limit)
            step(f"faulty run {number}", EVERY_RUN, start, faults, time_limit)
        if mischief.taken:
            mischief.give_back(world.state)
            world.look()
        step("clean run", CLEAN_RUN, partial(job, module, arguments))
        step("next run", NEXT_RUN, partial(job, module, arguments))

        for number, typo in enumerate(schedule.typos, 1):
            # Nothing is gained by waiting for a catalog that a typo has brought about.
            mistyped = {**typo.made_in(arguments), **({"wait": False} if "wait" in arguments else {})}
            step(f"mistyped run {number}", MISTYPED_RUN, partial(job, module, mistyped), [typo])

        doubt = schedule.doubt
        # After a breach, the job may not be done, which the questions take for granted.
        if (
            doubt
            and not trial.breaches
            and (doubt.key.cluster, doubt.key.namespace) not in mischief.terminating
        ):
            site, hasty = lab.site(doubt.key.cluster), {"request_timeout": request_timeout}
            doubt.spoil(site.api, world.first_state)
            world.look()
            questions = {"check mode": partial(job, module, {**arguments, **hasty}, check=True)}
            if info := info_question(module, arguments):
                questions[info[0]] = partial(job, info[0], {**info[1], **hasty})
            if doubt.audit:
                questions["audit"] = partial(lab.audit, module, world.arguments, **hasty)
            for name, start in questions.items():
                doubt.hide(site.proxy)
                step(name, QUESTION, start, [doubt])
    return trial
