"""Runs the trials for each copier on one cluster, and prints a Markdown table."""

import argparse
import os
import platform
from importlib.metadata import version

from testbed import environment
from testbed.cluster import Cluster
from testbed.programs import KUBERNETES

from .. import tables
from .copiers import LIBRARY_GO, Playbook, library_go
from .trials import Scene, Trials

# In this order, because the last adds namespaces.
PARTS = ("one_copy", "round_trip", "outage", "many_copies")


def parse_options():
    parser = argparse.ArgumentParser(prog="bench.watch")
    parser.add_argument("--namespaces", type=int, default=1000)
    parser.add_argument(
        "--rounds", type=int, default=5, help="rotations for a row; a short trial has 5 a round"
    )
    parser.add_argument("--idle", type=int, default=60, help="seconds for which idle CPU is measured")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    return parser.parse_args()


def rows(options, ours):
    """Each has a title, the figure's name, the function that words it, and the goal."""

    def writes(trials, name):
        seconds = trials.figure(name)
        return f"{seconds * 1000:.1f} ms, {seconds / trials.figure(f'{name} write'):.1f} writes"

    def against_bare(trials, name):
        seconds, bare = trials.figure(name), ours.figure(f"{name} bare")
        return f"{seconds:.2f} s, {seconds / bare:.2f}x the bare client's {bare:.2f} s"

    def memory(trials, name):
        return f"{trials.figure(name):.0f} MiB"

    def cpu(trials, name):
        return f"{trials.figure(name) * 1000:.0f} ms"

    size = options.namespaces
    return [
        ("A source changes, one copy", "change", writes, "2.5 writes"),
        (f"One copy of {size:,} is repaired", "repair", writes, "3 writes"),
        ("The same, while another cluster is down", "outage", writes, "3 writes"),
        ("A new namespace gets its copy", "namespace", writes, "5 writes"),
        (f"The last of {size:,} copies", "near", against_bare, "1.2x"),
        ("The same, with a 5 ms round trip", "far", against_bare, "1.2x"),
        ("Another source changes during a fan-out", "during", writes, "25 writes"),
        ("Memory of all processes (RSS)", "rss", memory, "130 MiB" if size <= 1000 else "286 MiB"),
        (f"The same, after {2 * options.rounds * size:,} changes to copies", "rss later", memory, "flat"),
        ("The same, with shared pages counted once (PSS)", "pss later", memory, tables.NOTHING),
        ("Idle CPU in a minute", "idle", cpu, "70 ms"),
    ]


def main():
    options = parse_options()
    environment.isolate()
    print(
        f"\nThe playbook watch among {options.namespaces:,} namespaces, on {os.cpu_count()}"
        f" {platform.machine()} cores (load {os.getloadavg()[0]:.1f} at the start)."
        f" Python {platform.python_version()}, Kubernetes {KUBERNETES},"
        f" ansible-core {version('ansible-core')}. Medians; a write is one plain write of the same run.\n",
        flush=True,
    )
    # library-go is first, since it would keep the others' copies in memory.
    copiers, results = {**({"library-go": library_go} if LIBRARY_GO else {}), "watch": Playbook}, {}
    with Cluster(controllers=()) as cluster:
        scene = Scene(cluster, options.namespaces)
        for name, copier in copiers.items():
            results[name] = Trials(scene, name, copier, rounds=options.rounds, idle_seconds=options.idle)
            for part in sorted(options.parts, key=PARTS.index):
                getattr(results[name], part)()
    tables.print_header(["", *results, "Goal"])
    for title, name, words, goal in rows(options, results["watch"]):
        if results["watch"].samples[name]:
            cells = [words(each, name) if each.samples[name] else "cannot" for each in results.values()]
            tables.print_row([title, *cells, goal])


main()
