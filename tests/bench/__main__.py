"""Runs the chosen jobs and prints a Markdown table, a row at a time."""

import argparse
import fnmatch
import importlib
import os
import pkgutil
import platform
import sys
from importlib.metadata import version

from testbed import environment
from testbed.programs import KUBERNETES

from . import interfaces, jobs, tables
from .contest import run_contest
from .job import INTERFACES, Bench
from .measure import RIVAL_PACKAGE, rival_environment


def jobs_in(group):
    files = (
        importlib.import_module(f"{jobs.__name__}.{file.name}")
        for file in pkgutil.iter_modules(jobs.__path__)
    )
    return {name: job for file in files for name, job in getattr(file, group, {}).items()}


def parse_options(known):
    parser = argparse.ArgumentParser(prog="bench", epilog=f"jobs: {' '.join(known)}")
    parser.add_argument("jobs", nargs="*", help="names or globs")
    parser.add_argument(
        "--matrix", action="store_true", help="every module, small and large, through every interface"
    )
    parser.add_argument("--rounds", type=int, help="5, or 1 for the matrix")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of each job")
    parser.add_argument("--latency", type=float, default=0, help="milliseconds added to each round trip")
    parser.add_argument("--through", nargs="+", choices=INTERFACES)
    parser.add_argument("--rival", default="", help="try only the rivals whose name contains this")
    parser.add_argument("--alone", action="store_true", help="run no rival")
    options = parser.parse_args()
    for pattern in options.jobs:
        if not fnmatch.filter(known, pattern):
            parser.error(f"no job matches {pattern}; there are: {' '.join(known)}")
    options.jobs = options.jobs or jobs_in("MATRIX" if options.matrix else "JOBS")
    options.rounds = options.rounds or (1 if options.matrix else 5)
    options.through = sorted(options.through or (INTERFACES if options.matrix else ()), key=INTERFACES.index)
    return options


def our_playbooks(name, contest, options):
    playbooks = {}
    for interface in options.through or contest.interfaces[:1]:
        try:
            playbooks[interface] = interfaces.for_us(contest, interface)
        except interfaces.NotApplicable as reason:
            if not options.matrix:
                print(f"Skipped {name} through {interface}: {reason}.", file=sys.stderr)
    return playbooks


def run_job(name, job, options):
    """Returns its rows."""
    with Bench(options.scale, options.latency) as bench:
        with bench.wire.undelayed():
            contest = job(bench)
        ours = our_playbooks(name, contest, options)
        if not ours:
            return []
        rivals = [] if options.alone else [rival for rival in contest.rivals if options.rival in rival]
        outcome = run_contest(bench, contest, ours, rivals, options.rounds, thorough=not options.matrix)
    if options.matrix:
        return [tables.matrix_row(name, contest.title, outcome, options.through)]
    return tables.detail_rows(contest.title, outcome)


def print_preamble(options):
    runs = f"Medians of {options.rounds} runs" if options.rounds > 1 else "One run each"
    print(
        f"{runs} with {options.latency:g} ms of added latency, on {os.cpu_count()} {platform.machine()}"
        f" cores (load {os.getloadavg()[0]:.1f} at the start). Python"
        f" {platform.python_version()}, Kubernetes {KUBERNETES},"
        f" ansible-core {version('ansible-core')}, kubernetes {version('kubernetes')},"
        f" kubernetes.core from {RIVAL_PACKAGE}.\n"
    )
    details = tables.OUR_COLUMNS + ([] if options.alone else tables.RIVAL_COLUMNS)
    tables.print_header(tables.matrix_columns(options.through) if options.matrix else details)


def main():
    known = {**jobs_in("JOBS"), **jobs_in("MATRIX")}
    options = parse_options(known)
    if not options.alone:
        rival_environment()  # installs it while the developer's proxy settings still hold
    environment.isolate()
    print_preamble(options)
    failures = []
    for name, job in known.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.jobs):
            try:
                for row in run_job(name, job, options):
                    tables.print_row(row)
            except RuntimeError as error:
                failures.append(f"\n{name}: {error}")
    sys.exit("\n".join(failures) or None)


main()
