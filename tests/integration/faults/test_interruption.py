"""A run whose writes hang, with an hour to go, stops when it is told to, and starts no further write."""

import os
import signal
import subprocess

import pytest

from integration.faults.helpers import is_write, writes
from testbed import faults
from testbed.environment import STACK
from testbed.playbooks import write_playbook
from testbed.processes import wait_for


@pytest.fixture
def task(job, proxy):
    proxy.inject(faults.hang_before, is_write)
    return {"reconcile.kube.resource_sync": job(6).arguments(request_timeout=3600, concurrency=2)}


def test_a_task_timeout_stops_the_run(playbook, proxy, task):
    run = playbook([{**task, "timeout": 2}], timeout=120)
    assert run.rc == 2 and "Traceback" not in run.output, run
    assert run.results[0]["timedout"]["period"] == 2
    proxy.drain()
    assert len(writes(proxy)) <= 2


def test_ctrl_c_stops_the_run(tmp_path, proxy, task):
    command = [STACK / "ansible-playbook", write_playbook([task], tmp_path)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # A shell that starts the tests in the background has them ignore SIGINT, and children inherit that.
    process = subprocess.Popen(["env", "--default-signal=INT", *command], text=True, process_group=0, **pipes)
    try:
        wait_for(lambda: len(writes(proxy)) == 2, "both workers to hang")
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=60)[0]
    finally:
        process.kill()
    assert process.returncode != 0 and "Traceback" not in output, output
    proxy.drain()
    assert len(writes(proxy)) == 2
