"""The programs that are timed. Each takes a kubeconfig and a list of `Rule`, and runs for a `with` block."""

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

from testbed.paths import ROOT
from testbed.processes import Server, scratch_dir
from testbed.watching import Watcher

HOME = "platform"
DEPLOYED = ROOT / "deploy/watch"
LIBRARY_GO = os.environ.get("RECONCILE_KUBE_LIBRARY_GO")


class Rule(NamedTuple):
    """The Secret `name` in HOME goes to `namespaces`, which are those that match `pattern`."""

    name: str
    pattern: str
    namespaces: list[str]


class Playbook(Watcher):
    """As deploy/watch runs it: with a Lease, the endpoints, that ansible.cfg and that limit on arenas.

    `clusters` maps names to kubeconfigs. Each gets the copies, and the first has the sources.
    """

    def __init__(self, kubeconfig, rules, clusters=None):
        variables = {
            "reconcile_kube_watch_lease": f"{HOME}/watch",
            "resource_sync_prune": False,  # The copies of an earlier part stay.
            "resource_sync_rules": [
                {
                    "kind": "Secret",
                    "source": {"namespace": HOME, "name": rule.name},
                    "destination": {"namespaces": [rule.pattern]},
                }
                for rule in rules
            ],
        }
        if clusters:
            entries = [{"name": name, "kubeconfig": path} for name, path in clusters.items()]
            variables["resource_sync_clusters"] = entries
            for rule in variables["resource_sync_rules"]:
                rule["source"]["cluster"], rule["destination"]["clusters"] = entries[0]["name"], [*clusters]
        arenas = re.search(r"MALLOC_ARENA_MAX=(\d+)", (DEPLOYED / "Dockerfile").read_text())[1]
        env = {"ANSIBLE_CONFIG": str(DEPLOYED / "ansible.cfg"), "MALLOC_ARENA_MAX": arenas}
        super().__init__(kubeconfig, variables, env=env)

    @property
    def pids(self):
        return [self.process.pid, *self.workers]

    def probe(self):
        for path in ("/healthz", "/readyz"):
            if self.get(path).status != 200:
                raise RuntimeError(f"{path} failed:\n{self.output}")


class Program(Server):
    def __init__(self, command, kubeconfig, rules):
        path = scratch_dir("copier") / "rules.json"
        copies = [
            {
                "source": {"namespace": HOME, "name": name},
                "destination": {"namespace": namespace, "name": name},
            }
            for name, _pattern, namespaces in rules
            for namespace in namespaces
        ]
        path.write_text(json.dumps(copies))
        super().__init__([*command, path], path.with_name("output"), {"KUBECONFIG": kubeconfig})

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def pids(self):
        return [self.process.pid]

    def probe(self):
        """It has no endpoints."""


def library_go(kubeconfig, rules):
    return Program([LIBRARY_GO], kubeconfig, rules)


def bare_client(kubeconfig, rules):
    return Program([sys.executable, "-I", Path(__file__).with_name("bare_client.py")], kubeconfig, rules)


def mebibytes(pids, field):
    """`Rss` counts the pages that a fork shares once for each process, and `Pss` once in all."""
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(re.search(rf"^{field}: +(\d+) kB", text, re.MULTILINE)[1]) for text in texts) / 1024


def cpu_seconds(pids):
    # The clock that clock_getcpuclockid(3) gives. /proc counts in steps of 10 ms, which is too coarse.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)
