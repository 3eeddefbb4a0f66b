"""A run that waits on a silent server says so, and can be stopped."""

import os
import signal
import subprocess
from contextlib import closing

import pytest

from integration.connection.servers import silent_server
from integration.runner.helpers import task
from testbed.environment import STACK
from testbed.playbooks import write_playbook

RULES = [
    {
        "kind": "Secret",
        "source": {"namespace": "a", "name": "source"},
        "destination": {"namespaces": ["b", "c"]},
    }
]
# Far beyond the patience of these tests, so that only being stopped ends a request.
WAITING = {"rules": RULES, "request_timeout": 3600}
PATIENCE = 60


def hung_up(connection):
    connection.settimeout(PATIENCE)
    while connection.recv(65536):
        pass
    return True


def test_progress_is_printed_and_a_task_timeout_ends_the_run(playbook):
    with silent_server() as (url, listener):
        run = playbook([task("slow", {**WAITING, "host": url}, timeout=4)], connect=False, timeout=PATIENCE)
        with closing(listener.accept()[0]) as connection:
            assert hung_up(connection)
    assert run["slow"]["failed"] and "Internal error" not in run.output, run
    assert "reconcile.kube.resource_sync: reading (" in run.output, run


@pytest.mark.parametrize("in_process", [True, False], ids=["in-process", "module"])
def test_ctrl_c_ends_the_run(tmp_path, in_process):
    with silent_server() as (url, listener):
        tasks = [task("slow", {**WAITING, "host": url}, vars={"reconcile_kube_in_process": in_process})]
        process = subprocess.Popen(
            [STACK / "ansible-playbook", write_playbook(tasks, tmp_path)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            # A background job inherits SIGINT as ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            with closing(listener.accept()[0]) as connection:
                os.killpg(process.pid, signal.SIGINT)
                output = process.communicate(timeout=PATIENCE)[0].decode()
                assert hung_up(connection)
        finally:
            process.kill()
    assert process.returncode != 0, output
