"""Runs the chosen jobs and prints a Markdown table, a row at a time."""

import argparse
import fnmatch
import importlib
import itertools
import os
import pkgutil
import platform
import sys
from importlib.metadata import version

from testbed import environment
from testbed.programs import KUBERNETES

from . import jobs
from .contest import run_against_rivals, run_alone
from .interfaces import INTERFACES, NotApplicable
from .job import Bench
from .measure import RIVAL_PACKAGE, rival_environment

COLUMNS = ["Job", "Through", "Ours", "Requests (writes)", "Peak memory"]
RIVAL_COLUMNS = [
    "kubernetes.core",
    "Its requests (writes)",
    "Its peak memory",
    "Ratio",
    "Ratio to batched",
    "Rivals, one trial each",
]


def all_jobs():
    files = (importlib.import_module(f"{jobs.__name__}.{file.name}") for file in pkgutil.iter_modules(jobs.__path__))
    return {name: job for file in files for name, job in getattr(file, "JOBS", {}).items()}


def parse_options(known):
    parser = argparse.ArgumentParser(prog="bench", epilog=f"jobs: {' '.join(known)}")
    parser.add_argument("jobs", nargs="*", default=["*"], help="names or globs")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of each job")
    parser.add_argument("--latency", type=float, default=0, help="milliseconds added to each round trip")
    parser.add_argument("--through", nargs="+", default=["task"], choices=INTERFACES)
    parser.add_argument("--rival", help="try only the rivals whose name contains this")
    parser.add_argument("--alone", action="store_true", help="run no rival")
    options = parser.parse_args()
    for pattern in options.jobs:
        if not fnmatch.filter(known, pattern):
            parser.error(f"no job matches {pattern}; there are: {' '.join(known)}")
    return options


def cells(figures):
    return [f"{figures.seconds:.2f} s", f"{figures.requests:,.0f} ({figures.writes:,.0f})", f"{figures.megabytes:.0f} MB"]


def print_row(row):
    print(f"| {' | '.join(row)} |", flush=True)


def run_job(job, interface, options):
    with Bench(options.scale, options.latency, interface) as bench:
        contest = job(bench)
        if options.alone:
            return [contest.title, interface, *cells(run_alone(bench, contest, options.rounds).ours)]
        outcome = run_against_rivals(bench, contest, options.rounds, options.rival)
    trials = "; ".join(f"{name} {seconds:.2f} s" for name, seconds in outcome.trials.items())
    ratios = [f"{ratio:.1f}x" for ratio in (outcome.ratio, outcome.batched_ratio)]
    return [contest.title, interface, *cells(outcome.ours), *cells(outcome.rival), *ratios, trials]


def main():
    known = all_jobs()
    options = parse_options(known)
    if not options.alone:
        rival_environment()  # installs it while the developer's proxy settings still hold
    environment.isolate()
    print(
        f"Medians of {options.rounds} runs with {options.latency:g} ms of added latency, on {os.cpu_count()} {platform.machine()}"
        f" cores (load {os.getloadavg()[0]:.1f} at the start). Python {platform.python_version()}, Kubernetes {KUBERNETES},"
        f" ansible-core {version('ansible-core')}, kubernetes {version('kubernetes')}, kubernetes.core from {RIVAL_PACKAGE}.\n"
    )
    columns = COLUMNS if options.alone else COLUMNS + RIVAL_COLUMNS
    print_row(columns)
    print_row(["---"] * len(columns))
    names = [name for name in known if any(fnmatch.fnmatch(name, pattern) for pattern in options.jobs)]
    for name, interface in itertools.product(names, options.through):
        try:
            print_row(run_job(known[name], interface, options))
        except NotApplicable as reason:
            print(f"Skipped {name} through {interface}: {reason}.", file=sys.stderr)


main()
