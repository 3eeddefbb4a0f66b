"""Runs modules in processes that can be killed.

Each is a fork of one that has the imports loaded, as in Ansible.
"""

import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from testbed.environment import COLLECTIONS_UNDER_TEST
from testbed.paths import ROOT
from testbed.processes import scratch_dir
from testbed.ways import PLUGINS, run_module

from . import watcher


@dataclass
class Ending:
    result: dict | None  # None if the process gave none.
    printed: str
    seconds: float
    killed: bool  # By kill(), and not for being overdue.


class Forks:
    """One run at a time."""

    def __init__(self):
        self._directory = scratch_dir("forks")
        self._parent = subprocess.Popen(
            [sys.executable, "-m", "soak.forks", self._directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(map(str, (ROOT / "tests", COLLECTIONS_UNDER_TEST))),
            },
        )
        self._child = None
        self._started = threading.Event()
        self._killed = False

    def close(self):
        self._parent.communicate()

    def run(self, module, arguments, *, time_limit, defect=None, check=False, watch=False):
        result, printed = self._directory / "result", self._directory / "printed"
        result.unlink(missing_ok=True)
        self._killed = False
        self._started.clear()
        print(
            json.dumps([module, arguments, time_limit, defect, check, watch]),
            file=self._parent.stdin,
            flush=True,
        )
        self._child = os.pidfd_open(int(self._parent.stdout.readline()))
        self._started.set()
        seconds = float(self._parent.stdout.readline())
        child, self._child = self._child, None
        os.close(child)
        return Ending(
            json.loads(result.read_text()) if result.exists() else None,
            printed.read_text(),
            seconds,
            self._killed,
        )

    def kill(self):
        self._started.wait()
        if child := self._child:
            self._killed = True
            with contextlib.suppress(OSError):
                signal.pidfd_send_signal(child, signal.SIGKILL)


def _be_the_child(directory, module, arguments, time_limit, defect, check, watch):
    printed = os.open(directory / "printed", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(printed, 1)
    os.dup2(printed, 2)
    signal.alarm(time_limit)
    try:
        if defect:
            defects = importlib.import_module("soak.defects")
            {**defects.DEFECTS, **defects.WATCH_DEFECTS, **defects.ROLLOUT_DEFECTS}[defect].plant()
        if watch:
            watcher.watch(module, arguments)
        (directory / "draft").write_text(
            json.dumps(run_module("in-process", module, arguments, check=check, diff=True))
        )
        (directory / "draft").replace(directory / "result")
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(0)


def _serve(directory):
    importlib.import_module(f"{PLUGINS}.module_utils._runner")
    watcher.load("supervisor")
    for line in sys.stdin:
        job = json.loads(line)
        importlib.import_module(f"{PLUGINS}.modules.{job[0]}")
        # A child stays a zombie until the next job, so that its id is never another process's.
        with contextlib.suppress(ChildProcessError):
            os.wait()
        started = time.monotonic()
        child = os.fork()
        if not child:
            _be_the_child(directory, *job)
        print(child, flush=True)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        print(time.monotonic() - started, flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
