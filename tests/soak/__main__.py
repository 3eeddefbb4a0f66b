"""Plays many schedules, prints each that breaks a guarantee, and ends with a count of the faults
that struck.
"""

import argparse
import fnmatch
import sys
import time
from collections import Counter
from functools import partial
from multiprocessing.pool import ThreadPool

from testbed import environment

from . import rollouts, schedule, trial, watching
from .lab import Lab
from .schedule import SCENARIOS


def parse_options():
    parser = argparse.ArgumentParser(prog="soak", epilog=f"worlds: {' '.join(SCENARIOS)}")
    parser.add_argument("seeds", nargs="*", type=int, help="replay these, and print every request")
    parser.add_argument("--watch", action="store_true", help="play against watch, and not single runs")
    parser.add_argument("--rollouts", action="store_true", help="kill runs in waves and in rollbacks")
    parser.add_argument("--count", type=int, help="how many seeds to play: 600, or 300 with either of those")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument(
        "--only", default="*", help="of those seeds, only the ones whose world matches this glob"
    )
    parser.add_argument(
        "--labs", type=int, default=3, help="schedules played side by side, each on servers of its own"
    )
    options = parser.parse_args()
    if not fnmatch.filter([*SCENARIOS, *(world.name for world in rollouts.ROTATION)], options.only):
        parser.error(f"no world matches {options.only}; there are: {' '.join(SCENARIOS)}")
    options.mode = rollouts if options.rollouts else watching if options.watch else None
    return options


def play_all(seeds, played, options):
    """Takes seeds from an iterator that the labs share."""
    draw, play = (options.mode.draw, options.mode.play) if options.mode else (schedule.draw, trial.play)
    replay = bool(options.seeds)
    with Lab() as lab:
        for seed in seeds:
            try:
                result = play(lab, draw(seed, partial(trial.reference_of, lab)))
            except Exception as error:
                error.add_note(f"While playing seed {seed}.")
                raise
            played[seed] = (result.struck, bool(result.breaches))
            if result.breaches or replay:
                print(f"Seed {seed}: {result.story(requests=replay)}", flush=True)
            elif len(played) % 50 == 0:
                print(f"{len(played)} played", flush=True)


def main():
    options = parse_options()
    environment.isolate()
    span = range(options.first, options.first + (options.count or (300 if options.mode else 600)))
    worlds = (options.mode or schedule).ROTATION
    faults = options.mode.WEIGHTS if options.mode else (*schedule.WEIGHTS, *schedule.OVERLAPS)
    seeds = options.seeds or [
        seed for seed in span if fnmatch.fnmatch(worlds[seed % len(worlds)].name, options.only)
    ]
    labs, played, started = 1 if options.seeds else options.labs, {}, time.monotonic()
    with ThreadPool(labs) as pool:
        remaining = iter(seeds)
        list(pool.imap_unordered(lambda _lab: play_all(remaining, played, options), range(labs)))
    struck = Counter(kind for kinds, _broken in played.values() for kind in kinds)
    broken = sorted(seed for seed, (_kinds, is_broken) in played.items() if is_broken)
    print(
        "Schedules in which each fault struck:",
        ", ".join(f"{kind} {struck[kind]}" for kind in faults),
    )
    print(f"{len(played)} schedules in {time.monotonic() - started:.0f} s; {len(broken)} broke a guarantee.")
    if broken:
        flag = " ARGS=--rollouts" if options.rollouts else " ARGS=--watch" if options.watch else ""
        sys.exit(f'Replay them with: make soak{flag} SEEDS="{" ".join(map(str, broken))}"')


main()
