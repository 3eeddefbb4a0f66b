"""An immutable copy is deleted and created again. If it is left missing in between, that is reported."""

import os
import signal
import subprocess
import threading
import time

import pytest

from integration.faults.helpers import actions
from testbed import faults
from testbed.environment import STACK
from testbed.playbooks import write_playbook
from testbed.processes import wait_for


def immutable(job):
    job.settle()
    for team in job.teams:
        job.api.patch(job.path(team), {"immutable": True})
    return job.rotate()


def is_creation(request):
    return request.method == "POST" and "dryRun" not in request.query


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("in_process", [pytest.param(True, marks=pytest.mark.main_job), False])
def test_an_interrupted_run_finishes_each_pair_that_it_began(tmp_path, job, proxy, in_process, number):
    job, interrupted, deleted = immutable(job(12)), threading.Event(), []

    def answer_after_the_signal(request, forward):
        answer = forward(request)
        deleted.append(request.namespace)
        interrupted.wait(60)
        time.sleep(1)  # A run that did not wait has ended by now.
        return answer

    proxy.inject(answer_after_the_signal, lambda request: request.method == "DELETE")
    task = {
        "reconcile.kube.resource_sync": job.arguments(concurrency=4),
        "vars": {"reconcile_kube_in_process": in_process},
    }
    command = ["env", "--default-signal=INT", STACK / "ansible-playbook", write_playbook([task], tmp_path)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(command, text=True, process_group=0, **pipes)
    try:
        wait_for(lambda: len(deleted) == 4, "four deletions")
        os.killpg(process.pid, number)
        interrupted.set()
        output = process.communicate(timeout=60)[0]
    finally:
        process.kill()

    assert process.returncode != 0, output
    wait_for(lambda: len(job.copies()) == 12, "the deleted copies to be back", timeout=15)
    assert {job.copies()[team] for team in deleted[:4]} == {"two"}


@pytest.mark.one_way
def test_the_old_copy_is_put_back_when_the_new_one_is_refused(module, job, proxy):
    job = immutable(job(1))
    proxy.inject(
        faults.refuse(403, "not today"), lambda request: is_creation(request) and b"dHdv" in request.body
    )
    result = module("resource_sync", job.arguments())
    assert list(job.copies().values()) == ["one"]
    assert actions(result) == [("failed", "Forbidden")] and "put back" in result["msg"]


@pytest.mark.one_way
def test_a_copy_that_is_gone_is_reported_as_gone(module, job, proxy):
    job = immutable(job(2))
    proxy.inject(faults.refuse(403, "not today"), is_creation)
    result = module("resource_sync", job.arguments())
    assert (result["changed"], result["summary"]["deleted"], result["summary"]["failed"], job.copies()) == (
        True,
        2,
        2,
        {},
    )
    assert "The old object is deleted" in result["msg"]

    proxy.heal()
    assert module("resource_sync", job.arguments())["summary"]["created"] == 2
