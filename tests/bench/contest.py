"""Runs a Contest: proves that the sides do the same job, picks the fastest rival, then alternates."""

import statistics
from dataclasses import dataclass, field

from . import interfaces
from .measure import Figures, as_playbook, measure, median, rival_environment


@dataclass(frozen=True)
class Outcome:
    ours: Figures
    rival: Figures | None = None
    ratio: float | None = None
    trials: dict[str, float] = field(default_factory=dict)  # each rival's seconds in one run, fastest first
    batched_ratio: float | None = None  # against the fastest rival that leaves the comparing to the k8s module


def _achieved(bench, contest, side, env=None):
    """The state that `side` reaches from nothing. This run also warms its caches."""
    contest.reset()
    measure(bench, side, env)
    return contest.state()


def _timed(bench, contest, playbook, wanted, env=None):
    if not contest.settled:
        contest.reset()
    expected = contest.state() if bench.interface == "check" else wanted
    figures = measure(bench, playbook, env)
    if contest.state() != expected:
        raise RuntimeError(f"{contest.title}: a timed run ended in the wrong state")
    return figures


def _wanted(bench, contest):
    contest.reset()
    before = contest.state()
    wanted = _achieved(bench, contest, contest.ours)
    if wanted == before:
        raise RuntimeError(f"{contest.title}: `state` does not show whether the job was done")
    return wanted


def run_alone(bench, contest, rounds=1):
    """Our own figures, with no rival."""
    ours = interfaces.for_us(as_playbook(contest.ours), bench.interface)
    wanted = _wanted(bench, contest)
    return Outcome(median([_timed(bench, contest, ours, wanted) for _ in range(rounds)]))


def run_against_rivals(bench, contest, rounds, only=None):
    """`only` narrows the rivals to those whose name contains it."""
    ours = interfaces.for_us(as_playbook(contest.ours), bench.interface)
    rivals = {name: as_playbook(side) for name, side in contest.rivals.items() if not only or only in name}
    if not rivals:
        raise interfaces.NotApplicable("it has no such rival")
    env = rival_environment()
    wanted = _wanted(bench, contest)

    def time_rival(name):
        return _timed(bench, contest, interfaces.for_both(rivals[name], bench.interface), wanted, env)

    trials = {}
    for name, rival in rivals.items():
        if _achieved(bench, contest, rival, env) != wanted:
            raise RuntimeError(f"{contest.title}: the rival '{name}' reaches another state than we do")
        trials[name] = time_rival(name).seconds
    trials = dict(sorted(trials.items(), key=lambda trial: trial[1]))
    best = next(iter(trials))
    if contest.settled:
        # We leave a rival's objects alone, so the settled objects have to be ours.
        _achieved(bench, contest, contest.ours)
    batched = next((name for name in trials if "batched" in name), best)
    own, theirs = [], {best: [], batched: []}
    for _ in range(rounds):
        own.append(_timed(bench, contest, ours, wanted))
        for name, runs in theirs.items():
            runs.append(time_rival(name))

    def ratio(name):
        return statistics.median(rival.seconds / run.seconds for run, rival in zip(own, theirs[name], strict=True))

    return Outcome(median(own), median(theirs[best]), ratio(best), trials, ratio(batched))
