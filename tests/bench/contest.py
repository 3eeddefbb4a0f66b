"""Runs a Contest: proves that the sides do the same job, picks the fastest rivals, then alternates."""

from collections import defaultdict
from dataclasses import dataclass

from .interfaces import CHECK, in_mode, mode_of
from .measure import Figures, measure, median, rival_environment


@dataclass(frozen=True)
class Outcome:
    ours: dict[str, Figures]  # by interface
    rivals: dict[tuple, Figures]  # by name and mode
    trials: dict[str, float]  # each rival's seconds in one run, fastest first

    def best_rival(self, interface, batched=None):
        """The fastest of those timed in that interface's mode, or None.

        `batched` narrows them to one kind.
        """
        timed = {name: figures for (name, mode), figures in self.rivals.items() if mode == mode_of(interface)}
        return timed.get(_first(sorted(timed, key=lambda name: timed[name].seconds), batched))


def _first(names, batched=None):
    return next((name for name in names if batched in (None, "batched" in name)), None)


class Referee:
    """Runs playbooks, and stops at one that ends in another state than ours does."""

    def __init__(self, bench, contest):
        self._bench, self._contest = bench, contest
        before = self._reset()
        self._wanted = self._untimed(contest.ours)
        if contest.state and self._wanted == before:
            raise RuntimeError("`state` does not show whether the job was done")

    def prove(self, label, side, env=None):
        """Does the job from nothing, which also warms the side's caches."""
        self._reset()
        if self._untimed(side, env) != self._wanted:
            raise RuntimeError(f"'{label}' reaches another state than we do")

    def time(self, label, playbook, mode, env=None):
        before = self._reset() if self._contest.has_work else self._wanted
        figures = measure(self._bench, playbook, env, self._contest.ready_at)
        if self._state() != (before if mode == CHECK else self._wanted) or (
            figures.writes and not self._contest.state
        ):
            raise RuntimeError(f"a timed run of '{label}' ended in the wrong state")
        return figures

    def _untimed(self, side, env=None):
        with self._bench.wire.undelayed():
            measure(self._bench, side, env)
        return self._state()

    def _reset(self):
        if self._contest.reset:
            self._contest.reset()
        return self._state()

    def _state(self):
        return self._contest.state() if self._contest.state else None


def run_contest(bench, contest, ours, rivals, rounds, *, thorough=True):
    """`ours` maps interfaces to playbooks, and `rivals` lists names.

    A rival's trial counts as its first round.

    The fastest batched rival is timed in every mode. So is the fastest of all if `thorough`; otherwise the
    fastest of those that are not batched is timed in the first mode alone.
    """
    referee, env = Referee(bench, contest), rival_environment() if rivals else None
    modes = list(dict.fromkeys(map(mode_of, ours)))
    own, theirs = defaultdict(list), defaultdict(list)

    def time_rival(name, mode):
        theirs[name, mode].append(referee.time(name, in_mode(contest.rivals[name], mode), mode, env))

    for name in rivals:
        # The rivals share their caches, and a trial that does the whole job is its own proof.
        if name == rivals[0] or contest.settled or modes[0] == CHECK:
            referee.prove(name, contest.rivals[name], env)
        time_rival(name, modes[0])
    trials = dict(
        sorted(((name, runs[0].seconds) for (name, _), runs in theirs.items()), key=lambda trial: trial[1])
    )
    if contest.settled and rivals:
        # We leave a rival's objects alone, so the settled objects have to be ours.
        referee.prove("ours", contest.ours)

    finalists = _finalists(trials, modes, thorough)
    for done in range(rounds):
        for interface, playbook in ours.items():
            own[interface].append(referee.time(interface, playbook, mode_of(interface)))
        for finalist in finalists:
            if len(theirs[finalist]) == done:
                time_rival(*finalist)
    return Outcome(
        {key: median(runs) for key, runs in own.items()},
        {key: median(theirs[key]) for key in finalists},
        trials,
    )


def _finalists(trials, modes, thorough):
    others = (
        [(_first(trials), mode) for mode in modes]
        if thorough
        else [(_first(trials, batched=False), modes[0])]
    )
    batched = [(_first(trials, batched=True), mode) for mode in modes]
    return [(name, mode) for name, mode in dict.fromkeys(batched + others) if name]
