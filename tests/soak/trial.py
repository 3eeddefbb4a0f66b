"""Plays one schedule: builds its world, runs the module under faults and then twice without, and judges each run."""

from dataclasses import dataclass, field

from .checks import EVERY_RUN, Judge, Reference, Run
from .lab import PATIENT_SECONDS
from .mischief import Mischief

REQUEST_TIMEOUT = 1
TIME_LIMIT = 30


@dataclass
class Trial:
    schedule: object
    runs: dict = field(default_factory=dict)
    breaches: list = field(default_factory=list)  # Each a run's name, a check's name and a sentence.

    @property
    def struck(self):
        """The kinds of fault that met a request."""
        return {kind for run in self.runs.values() for _cluster, request in run.requests for kind in request.faults}

    def story(self, *, requests):
        lines = [f"{self.schedule.scenario.name}, concurrency {self.schedule.concurrency}"]
        for (name, run), faults in zip(self.runs.items(), (*self.schedule.runs, (), ()), strict=True):
            lines += [f"  {name}", *(f"    fault: {fault}" for fault in faults)]
            lines += [f"      {cluster} {request}" for cluster, request in run.requests if requests]
            ending = f"changed={run.result['changed']} {run.result['msg']!r}" if run.result else "no result"
            lines.append(f"    after {run.ending.seconds:.1f} s: {ending}")
            lines += [f"    BREACH of {check}: {words}" for where, check, words in self.breaches if where == name]
        return "\n".join(lines)


class _World:
    """A scenario, built in a lab for the length of a `with` block."""

    def __init__(self, lab, scenario):
        self._lab, self._scenario = lab, scenario
        self._sites = {name: lab.site(name) for name in scenario.clusters}
        self.moments = []

    def __enter__(self):
        self._arguments = self._scenario.build(self._lab, self._remember)
        self._remember()
        self.look()
        return self

    def __exit__(self, error_type, *_):
        if error_type:
            self.look()
        self._lab.clear(self.state)

    def look(self):
        self.state = self._lab.snapshot(self._sites, self._scenario.collections)

    def run(self, mischief=None, faults=(), *, time_limit=PATIENT_SECONDS, defect=None, **options):
        for site in self._sites.values():
            site.proxy.heal()
        for fault in faults:
            mischief.arm(fault)
        ending = self._lab.run(self._scenario.module, {**self._arguments, **options}, time_limit=time_limit, defect=defect)
        before = self.state
        self.look()
        requests = [(name, request) for name, site in self._sites.items() for request in site.proxy.log]
        tokens = [token for site in self._sites.values() for token in site.proxy.tokens[-4:]]
        return Run(ending, requests, before, self.state, tokens, time_limit)

    def _remember(self):
        self.moments.append({name: site.revision() for name, site in self._sites.items()})


def reference_of(lab, scenario):
    if scenario.name not in lab.references:
        with _World(lab, scenario) as world:
            reference = Reference(**vars(world.run()), moments=len(world.moments))
        counts = {action: count for action, count in (reference.result or {}).get("summary", {}).items() if count}
        assert counts == scenario.summary, f"{scenario.name} without faults: {reference.ending}"
        lab.references[scenario.name] = reference
    return lab.references[scenario.name]


def play(lab, schedule, *, defect=None, request_timeout=REQUEST_TIMEOUT, time_limit=TIME_LIMIT):
    """A `defect` is planted in every run of the schedule, but not in the one that they are compared with."""
    trial, reference = Trial(schedule), reference_of(lab, schedule.scenario)
    with _World(lab, schedule.scenario) as world:
        mischief = Mischief(lab, world.moments)
        judge = Judge(schedule.scenario, reference, mischief)

        def step(name, checks, faults=(), **options):
            run = trial.runs[name] = world.run(mischief, faults, defect=defect, concurrency=schedule.concurrency, **options)
            trial.breaches += [(name, check.__name__, words) for check in checks for words in check(judge, run)]
            mischief.calm()

        for number, faults in enumerate(schedule.runs, 1):
            step(f"faulty run {number}", EVERY_RUN, faults, request_timeout=request_timeout, time_limit=time_limit)
        if mischief.taken:
            mischief.give_back(world.state)
            world.look()
        step("clean run", (*(check for check in EVERY_RUN if check is not Judge.success_means_done), Judge.converges))
        step("next run", (Judge.then_writes_nothing, Judge.no_traceback))
    return trial
