"""deploy/watch/entrypoint.py as the first process of a process namespace, as in a container."""

import subprocess
import sys

import pytest

from testbed.node import sandbox
from testbed.paths import ROOT

# Like ansible-playbook, it dies of the signal and leaves a worker that still has something to do.
PLAYBOOK = "sleep 1; (sleep 1; echo finished) & kill -TERM 1; exec sleep 60"


@pytest.mark.skipif(not sandbox.inside(), reason="needs root: run `make test-node`")
def test_it_passes_a_signal_on_and_waits_for_the_worker():
    entrypoint = [sys.executable, ROOT / "deploy/watch/entrypoint.py"]
    command = ["unshare", "--pid", "--fork", *entrypoint, "sh", "-c", PLAYBOOK]

    done = subprocess.run(command, capture_output=True, text=True, timeout=50)

    assert (done.returncode, done.stdout, done.stderr) == (143, "finished\n", "")
