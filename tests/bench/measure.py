"""Time, requests and memory of one ansible-playbook run."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import time
from dataclasses import astuple, dataclass
from pathlib import Path

from testbed.environment import STACK
from testbed.paths import COLLECTIONS
from testbed.playbooks import to_yaml, write_playbook
from testbed.programs import python_packages

from .job import Playbook

RIVAL_PACKAGE = "ansible==12.3.0"


@dataclass(frozen=True)
class Figures:
    seconds: float
    requests: int
    writes: int
    megabytes: float
    watches: int = 0
    overrun: float = (
        0.0  # Seconds from when all that it waited for was ready until its end; 0 without a wait.
    )


def median(runs):
    return Figures(*(statistics.median(values) for values in zip(*map(astuple, runs), strict=True)))


def as_playbook(side):
    return side if isinstance(side, Playbook) else Playbook(side)


def rival_environment():
    rival = python_packages("rival", "--no-deps", RIVAL_PACKAGE)
    return {"ANSIBLE_COLLECTIONS_PATH": f"{COLLECTIONS}{os.pathsep}{rival}"}


def measure(bench, side, env=None, ready_at=None):
    """Runs a Playbook or a list of tasks, which must end as it says."""
    playbook = as_playbook(side)
    variables = bench.directory / "vars.yml"
    variables.write_text(to_yaml(playbook.vars))
    command = [STACK / "ansible-playbook", write_playbook(playbook.content, bench.directory), *playbook.args]
    with contextlib.ExitStack() as stack:
        seen = [stack.enter_context(cluster.requests()) for cluster in bench.clusters]
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-I", Path(__file__).with_name("stopwatch.py"), *command, "-e", f"@{variables}"],
            cwd=bench.directory,
            # kubernetes.core keeps its discovery cache in TMPDIR, where it stays warm from one run to the
            # next.
            env={
                **os.environ,
                "KUBECONFIG": bench.kubeconfig(bench.cluster),
                "TMPDIR": str(bench.directory),
                **(env or {}),
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
        )
        ended = time.monotonic()
    code, seconds, kibibytes = done.stdout.split()
    if int(code) not in playbook.exit_codes:
        raise RuntimeError(f"ansible-playbook exited with {code}:\n{done.stderr[-4000:]}")
    if not re.search(playbook.prints, done.stderr):
        raise RuntimeError(f"ansible-playbook did not print {playbook.prints}:\n{done.stderr[-4000:]}")
    requests, writes = sum(len(each.all) for each in seen), sum(len(each.writes) for each in seen)
    watches = sum(request.verb == "watch" for each in seen for request in each.all)
    overrun = ended - ready_at() if ready_at and ready_at() > began else 0.0
    return Figures(float(seconds), requests, writes, int(kibibytes) * 1024 / 1e6, watches, overrun)
